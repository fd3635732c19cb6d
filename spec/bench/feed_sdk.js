// The official SDK's side of feed.lua: the same work as feed_client.lua.
const connect = require("../support/sdk/connect");
const { ChangeFeedStartFrom, StatusCodes } = require("../support/sdk/node_modules/@azure/cosmos");

async function main(connectionString, kind, changes, pageSize) {
  const client = connect(connectionString);
  const valueOf =
    kind === "items" ? (row) => row._lsn : (row) => JSON.parse(Buffer.from(row.data, "base64")).score;
  async function run(count) {
    const feed = client
      .database("bench")
      .container(count)
      .items.getChangeFeedIterator({
        changeFeedStartFrom: ChangeFeedStartFrom.Beginning(),
        maxItemCount: Number(pageSize),
      });
    let sum = 0;
    for (let page; (page = await feed.readNext()).statusCode !== StatusCodes.NotModified; ) {
      for (const row of page.result) sum += valueOf(row);
    }
    if (sum !== (count * (count / 8 + 1)) / 2) throw Error("rows are missing");
  }
  await run("16000");
  const before = process.cpuUsage();
  await run(changes);
  const { user, system } = process.cpuUsage(before);
  console.log((user + system) / 1e6, process.resourceUsage().maxRSS);
  client.dispose();
}

main(...process.argv.slice(2));
