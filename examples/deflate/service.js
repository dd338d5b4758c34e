// The `deflate` task, written from task.proto alone: zlib settings that beat its level 9.
//
//   SUPERSONIC_TOKEN=... node service.js path/to/task.proto unix:/path/to/socket

import { createHash, timingSafeEqual } from "node:crypto";
import { readFileSync } from "node:fs";
import { basename } from "node:path";
import { gunzipSync, gzipSync } from "node:zlib";
import grpc from "@grpc/grpc-js";
import { loadSync } from "@grpc/proto-loader";
import { HealthImplementation } from "grpc-health-check";

const KNOBS = { level: [5, 7, 9], memLevel: [3, 5, 7, 8, 9], windowBits: [10, 13, 15], strategy: [0, 1, 2, 3] };
const ACTIONS = Object.entries(KNOBS).flatMap(([knob, values]) => values.map((value) => `${knob}=${value}`));
const START = JSON.stringify({ level: 9, memLevel: 8, windowBits: 15, strategy: 0 });

const sha256 = (data) => createHash("sha256").update(data).digest();
const CODE = sha256(readFileSync(new URL(import.meta.url))).toString("hex"); // An edit outdates stored measurements.
const refusal = (code, details) => Object.assign(new Error(details), { status: code });

function read(program) {
  if (program.content.length) return program.content;
  try {
    return readFileSync(program.path);
  } catch (error) {
    throw refusal(grpc.status.INVALID_ARGUMENT, `${program.name} cannot be read: ${error.code}`);
  }
}

function edited(plan, action) {
  const [knob, value] = action.split("=");
  return JSON.stringify({ ...JSON.parse(plan), [knob]: Number(value) });
}

const pack = (program, plan) => gzipSync(read(program), JSON.parse(plan));
const measured = (packed) => ({ value: packed.length, outcome: "ok" });

const calls = {
  Describe: () => ({
    name: "deflate",
    metric: "bytes",
    actionSets: [{ name: "edits", actions: ACTIONS }],
    toolchain: `zlib-${process.versions.zlib}`,
    code: CODE,
    features: ["distinct bytes"],
  }),
  Open: (program) => ({
    digest: sha256(read(program)).toString("hex"),
    baselineName: "zlib level 9",
    baseline: measured(pack(program, START)),
    starts: [{ plan: START }],
    observation: { text: read(program).toString("latin1", 0, 1024), features: [new Set(read(program)).size] },
  }),
  Apply: ({ candidate, actions }) => {
    const plan = actions.filter((action) => ACTIONS.includes(action)).reduce(edited, candidate.plan);
    return { candidate: { plan }, mask: ACTIONS.map((action) => edited(plan, action) !== plan) };
  },
  Measure: ({ program, candidate }) => measured(pack(program, candidate.plan)),
  Export: ({ program, candidate }) => {
    const packed = pack(program, candidate?.plan ?? START);
    if (!gunzipSync(packed).equals(read(program))) return { measurement: { outcome: "wrong-output" }, check: "tested" };
    const artifacts = [{ name: "gzip", file: `${basename(program.name)}.gz`, content: packed }];
    return { measurement: measured(packed), check: "tested", artifacts };
  },
};

const [proto, address] = process.argv.slice(2);
const token = process.env.SUPERSONIC_TOKEN;
if (!token || !address?.startsWith("unix:")) {
  console.error("usage: SUPERSONIC_TOKEN=... node service.js TASK.PROTO unix:PATH");
  process.exit(2);
}

const guarded = (answer) => (call, reply) => {
  try {
    const [given = ""] = call.metadata.get("authorization");
    if (!timingSafeEqual(sha256(given), sha256(`Bearer ${token}`))) {
      throw refusal(grpc.status.UNAUTHENTICATED, "the token is wrong or missing");
    }
    reply(null, answer(call.request));
  } catch (error) {
    reply({ code: error.status ?? grpc.status.INTERNAL, details: error.message });
  }
};

const server = new grpc.Server({ "grpc.max_receive_message_length": -1 });
const { Task } = grpc.loadPackageDefinition(loadSync(proto, { defaults: true })).supersonic.v1;
server.addService(Task.service, Object.fromEntries(Object.entries(calls).map(([name, f]) => [name, guarded(f)])));
new HealthImplementation({ "": "SERVING" }).addToServer(server);
server.bindAsync(address, grpc.ServerCredentials.createInsecure(), (error) => {
  if (error) throw error;
  console.log(address);
});
