// node query.js CONNECTION_STRING DATABASE CONTAINER FILE: runs each { query, parameters, page_size }
// of the JSON list in FILE across partitions, and prints the list of their rows.
const { readFileSync } = require("node:fs");
const connect = require("./connect");

async function main(connectionString, database, id, file) {
  const client = connect(connectionString);
  const { items } = client.database(database).container(id);
  const answers = [];
  for (const { page_size: maxItemCount, ...query } of JSON.parse(readFileSync(file, "utf8"))) {
    const { resources } = await items.query(query, { maxItemCount }).fetchAll();
    answers.push(resources);
  }
  console.log(JSON.stringify(answers));
  client.dispose();
}

main(...process.argv.slice(2));
