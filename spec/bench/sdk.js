// The official SDK's side of requests.lua: the same work as client.lua, JSON and base64 included.
const { randomBytes } = require("node:crypto");
const connect = require("../support/sdk/connect");

async function main(inFlight, connectionString, containerId, stream, operation, size, count) {
  const client = connect(connectionString);
  const container = client.database("bench").container(containerId);
  const [brookName, projectionType, projectionId, reducersHash] = stream.split("|");
  const payload = randomBytes(Number(size));
  const documentOf = (version, bytes) => ({
    id: String(version),
    type: "snapshot",
    snapshotPartitionKey: stream,
    brookName,
    projectionType,
    projectionId,
    reducersHash,
    version,
    data: bytes.toString("base64"),
    dataContentType: "application/json",
    dataSizeBytes: bytes.length,
  });
  const fetchBytes = async (id) =>
    Buffer.from((await container.item(id, stream).read()).resource.data, "base64");
  const state = operation === "save" && JSON.parse(await fetchBytes("0"));
  const guard = { accessCondition: { type: "IfMatch", condition: '"1"' } };
  const operations = {
    async read() {
      if ((await fetchBytes("1")).length !== payload.length) throw Error("wrong size");
    },
    write: () => container.items.upsert(documentOf(1, payload)),
    async load() {
      if (JSON.parse(await fetchBytes("0")).inventory.length !== Number(size)) throw Error("wrong size");
    },
    save: () =>
      container.item("0", stream).replace(documentOf(0, Buffer.from(JSON.stringify(state))), guard),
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
