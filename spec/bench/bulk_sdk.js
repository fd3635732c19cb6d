// The official SDK's side of bulk.lua.
const connect = require("../support/sdk/connect");

async function main(connectionString, count) {
  const client = connect(connectionString);
  const { items } = client.database("db").container("items");
  const itemOf = (number) => ({ id: `player-${number}`, score: number, notes: "x".repeat(200) });
  let number = 0;
  async function oneByOne() {
    while (number < count) await items.upsert(itemOf(++number));
  }
  if (process.env.WAY === "single") await Promise.all(Array.from({ length: 64 }, oneByOne));
  while (number < count) {
    const operations = Array.from({ length: 10000 }, () => {
      const item = itemOf(++number);
      return { operationType: "Upsert", partitionKey: item.id, resourceBody: item };
    });
    for (const { response, error } of await items.executeBulkOperations(operations)) {
      if (response?.statusCode !== 201) throw error;
    }
  }
  const { user, system } = process.cpuUsage();
  console.log((user + system) / 1e6, process.resourceUsage().maxRSS);
  client.dispose();
}

main(...process.argv.slice(2));
