// Sends each line's case of corpus.json to its address with fetch, and prints the answer.
import { createHash } from "node:crypto";
import { createInterface } from "node:readline";

async function send({ address, case: { method, target, headers, size, chunked } }) {
  const whole = size === undefined ? undefined : Buffer.alloc(size, "x");
  const body = chunked ? new Blob([whole]).stream() : whole;
  const options = { method, headers, body, duplex: "half", redirect: "manual" };
  const answer = await fetch(`http://${address}${target}`, options);
  const digest = createHash("sha256").update(Buffer.from(await answer.arrayBuffer()));
  return { status: answer.status, headers: [...answer.headers], body: digest.digest("hex") };
}

for await (const line of createInterface({ input: process.stdin })) {
  const failed = (error) => ({ error: String(error.cause ?? error) });
  console.log(JSON.stringify(await send(JSON.parse(line)).catch(failed)));
}
