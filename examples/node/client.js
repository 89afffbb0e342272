// Draws three IDs and deduplicates a file over mutual TLS, with nothing but the files in protos/.
//
//   npm install && node client.js HOST:PORT CERTS_FOLDER FILE.csv
import { randomUUID } from "node:crypto";
import { createReadStream, readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import grpc from "@grpc/grpc-js";
import loader from "@grpc/proto-loader";

const [address, certs, file] = process.argv.slice(2);

// A JavaScript number holds 53 bits, so IDs must be read as text (or BigInt).
const definition = loader.loadSync(["samegrain/proto/v1/ids.proto", "samegrain/proto/v1/jobs.proto"], {
  includeDirs: [fileURLToPath(new URL("../../protos", import.meta.url))],
  longs: String,
  enums: String,
});
const { IdService, JobService } = grpc.loadPackageDefinition(definition).samegrain.proto.v1;

const pem = (name) => readFileSync(join(certs, name));
const credentials = grpc.credentials.createSsl(pem("ca.crt"), pem("tls.key"), pem("tls.crt"));
// Every service's certificate carries this name, whatever address it is reached at.
const options = { "grpc.ssl_target_name_override": "samegrain" };
const ids = new IdService(address, credentials, options);
const jobs = new JobService(address, credentials, options);
const call = (client, method, request) => promisify(client[method]).call(client, request);

await call(ids, "createSchema", { name: "shop" }).catch((error) => {
  if (error.code !== grpc.status.ALREADY_EXISTS) throw error;
});
const drawn = await call(ids, "generate", { schema: "shop", sequence: "orders", count: 3 });
console.log(drawn.ids.join("\n"));

async function* upload() {
  yield { spec: { inputs: [{ name: basename(file) }], requestId: randomUUID() } };
  for await (const data of createReadStream(file, { highWaterMark: 1 << 20 })) yield { data };
  yield { last: true };
}
let { job } = await new Promise((resolve, reject) => {
  pipeline(upload, jobs.submitJob((error, reply) => (error ? reject(error) : resolve(reply)))).catch(reject);
});

for await (const update of jobs.watchJob({ id: job.id })) job = update.job;
if (job.state !== "JOB_STATE_SUCCEEDED") throw new Error(job.error.message);
for await (const piece of jobs.fetchResult({ id: job.id })) process.stdout.write(piece.data);
