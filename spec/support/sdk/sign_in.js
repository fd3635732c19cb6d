// The official @azure/identity, signing in as its environment says and then reading the account:
//   node sign_in.js CREDENTIAL ENDPOINT
// It shows that the specs' token servers are not made to fit this library alone.
const net = require("node:net");
const connect = net.Socket.prototype.connect;
net.Socket.prototype.connect = function (...given) {
  const { host } = [given].flat(2)[0];
  if (host !== "localhost" && host !== "127.0.0.1") throw Error(`${host} is not loopback`);
  return connect.apply(this, given);
};

globalThis.crypto ??= require("node:crypto").webcrypto; // Debian 12's Node 18 lacks this global
const identity = require("@azure/identity");
const { CosmosClient } = require("@azure/cosmos");

const [name, endpoint] = process.argv.slice(2);
const aadCredentials = new identity[name]({ disableInstanceDiscovery: true });
new CosmosClient({ endpoint, aadCredentials, connectionPolicy: { enableEndpointDiscovery: false } })
  .database("db")
  .container("items")
  .read()
  .then(({ resource }) => console.log(resource.id));
