// The official SDK's side of requests.lua: the same work as client.lua, base64 included.
const { randomBytes } = require("node:crypto");
const connect = require("../support/sdk/connect");

async function main(inFlight, connectionString, containerId, stream, operation, size, count) {
  const client = connect(connectionString);
  const container = client.database("bench").container(containerId);
  const [brookName, projectionType, projectionId, reducersHash] = stream.split("|");
  const payload = randomBytes(Number(size));
  const operations = {
    async read() {
      const { resource } = await container.item("1", stream).read();
      if (Buffer.from(resource.data, "base64").length !== payload.length) throw Error("wrong size");
    },
    write: () =>
      container.items.upsert({
        id: "1",
        type: "snapshot",
        snapshotPartitionKey: stream,
        brookName,
        projectionType,
        projectionId,
        reducersHash,
        version: 1,
        data: payload.toString("base64"),
        dataContentType: "application/json",
        dataSizeBytes: payload.length,
      }),
  };
  async function work(times) {
    for (let done = 0; done < times; done++) await operations[operation]();
  }
  const run = (times) => Promise.all(Array.from({ length: inFlight }, () => work(times / inFlight)));

  await run(count); // V8 takes longer to warm up than the others
  const [cpuBefore, wallBefore] = [process.cpuUsage(), performance.now()];
  await run(count);
  const { user, system } = process.cpuUsage(cpuBefore);
  const wall = (performance.now() - wallBefore) / 1e3;
  console.log((user + system) / 1e6, wall, process.resourceUsage().maxRSS);
  client.dispose();
}

main(...process.argv.slice(2));
