// The official SDK's side of queries.lua: the same work as query_client.lua.
const connect = require("../support/sdk/connect");

async function main(connectionString, sql, rows, pageSize) {
  const client = connect(connectionString);
  async function run(count) {
    const { items } = client.database("bench").container(count);
    const pages = items.query(sql, { maxItemCount: Number(pageSize), forceQueryPlan: true });
    let seen = 0;
    while (pages.hasMoreResults()) {
      for (const player of (await pages.fetchNext()).resources ?? []) {
        if (player.score !== seen++) throw Error("the order is wrong");
      }
    }
    if (seen !== Number(count)) throw Error("rows are missing");
  }
  await run("16000");
  const before = process.cpuUsage();
  await run(rows);
  const { user, system } = process.cpuUsage(before);
  console.log((user + system) / 1e6, process.resourceUsage().maxRSS);
  client.dispose();
}

main(...process.argv.slice(2));
