// The official SDK, as the other party to a container:
//   node sdk.js CONNECTION_STRING DATABASE read STREAM ID     prints the document
//   node sdk.js CONNECTION_STRING DATABASE write FILE         upserts the document in FILE
// `payload` in either stands for the bytes of `data`, in hex, so that the base64 is Node's.
const { readFileSync } = require("node:fs");
const connect = require("./connect");

async function main(connectionString, database, command, ...rest) {
  const client = connect(connectionString);
  const container = client.database(database).container("snapshots");
  if (command === "read") {
    const { resource } = await container.item(rest[1], rest[0]).read();
    const payload = Buffer.from(resource.data, "base64").toString("hex");
    console.log(JSON.stringify({ ...resource, payload }));
  } else {
    const { payload, ...document } = JSON.parse(readFileSync(rest[0], "utf8"));
    const data = Buffer.from(payload, "hex").toString("base64");
    await container.items.upsert({ ...document, data });
  }
  client.dispose();
}

main(...process.argv.slice(2));
