// node feed.js CONNECTION_STRING DATABASE CONTAINER FILE: drains the change feed as the JSON in FILE
// says, { from | continuation, partition_key, page_size }, and prints { items, continuation }.
const { readFileSync } = require("node:fs");
const connect = require("./connect");
const { ChangeFeedStartFrom, StatusCodes } = require("@azure/cosmos");

function startOf({ from, continuation, partition_key: key }) {
  if (continuation) return ChangeFeedStartFrom.Continuation(continuation);
  if (from === "now") return ChangeFeedStartFrom.Now(key);
  if (from === "beginning") return ChangeFeedStartFrom.Beginning(key);
  return ChangeFeedStartFrom.Time(new Date(from * 1000), key);
}

async function main(connectionString, database, id, file) {
  const order = JSON.parse(readFileSync(file, "utf8"));
  const client = connect(connectionString);
  const feed = client
    .database(database)
    .container(id)
    .items.getChangeFeedIterator({
      changeFeedStartFrom: startOf(order),
      maxItemCount: order.page_size,
    });
  const items = [];
  let page;
  do {
    page = await feed.readNext();
    items.push(...(page.result ?? []));
  } while (page.statusCode !== StatusCodes.NotModified);
  console.log(JSON.stringify({ items, continuation: page.continuationToken }));
  client.dispose();
}

main(...process.argv.slice(2));
