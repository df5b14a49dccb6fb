// Starts a web server as a background job, fetches a file from it in a joined call, and ends it.
//
// Usage: npm start -- SOCKET FILE

import { once } from "node:events";
import { type IncomingMessage, request } from "node:http";
import { json } from "node:stream/consumers";

import type { components } from "./flowlock.js";

type Api = components["schemas"];

const [socketPath, file = ""] = process.argv.slice(2);

async function call<T>(method: string, path: string, body?: Api["BashRequest"]): Promise<T> {
  const sent = request({ socketPath, method, path }).end(JSON.stringify(body));
  const [response] = (await once(sent, "response")) as [IncomingMessage];
  const answer = await json(response);
  if (response.statusCode !== 200) {
    throw new Error((answer as Api["Refusal"]).diagnostics[0].message);
  }
  return answer as T;
}

const job = await call<Api["JobStarted"]>("POST", "/v1/bash", {
  command: "python3 -m http.server --bind 127.0.0.1 8000",
  background: true,
});
try {
  const fetched = await call<Api["BashResponse"]>("POST", "/v1/bash", {
    command: 'curl -s --retry 5 --retry-connrefused "localhost:8000/$FILE"',
    env: { FILE: encodeURI(file) },
    join: job.id,
  });
  for (const segment of fetched.stdout.segments) process.stdout.write(segment.text);
  for (const note of fetched.diagnostics) console.error(`${note.code}: ${note.message}`);
  process.exitCode = fetched.exitCode.value ?? 123;
} finally {
  await call<Api["JobReport"]>("DELETE", `/v1/jobs/${job.id}`);
}
