// node bulk.js CONNECTION_STRING DATABASE CONTAINER FILE: runs the JSON list of operations in FILE as
// a bulk, and prints the list of their statuses.
const { readFileSync } = require("node:fs");
const connect = require("./connect");

async function main(connectionString, database, id, file) {
  const client = connect(connectionString);
  const { items } = client.database(database).container(id);
  const results = await items.executeBulkOperations(JSON.parse(readFileSync(file, "utf8")));
  console.log(JSON.stringify(results.map(({ response, error }) => response?.statusCode ?? error.code)));
  client.dispose();
}

main(...process.argv.slice(2));
