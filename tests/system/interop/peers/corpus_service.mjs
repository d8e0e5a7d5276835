// The routes of corpus.json, on Node's own server.
import { createHash } from "node:crypto";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";
import { gzipSync } from "node:zlib";

const ECHOED = /^(x-(?!forwarded)|cookie|authorization|origin|content-type)/;

async function answer(request, response) {
  const path = request.url.split("?")[0];
  if (path === "/unread") return response.writeHead(413, { connection: "close" }).end("unread");
  const sent = await buffer(request);
  if (path.startsWith("/status/")) {
    return response.writeHead(Number(path.slice(-3)), { location: "/echo" }).end("chosen");
  }
  if (path === "/cookies") {
    const cookies = Array.from({ length: 110 }, (_, number) => `c${number}=1; Path=/`);
    return response.setHeader("set-cookie", cookies).end("cookies");
  }
  if (path === "/large") return response.end("0123456789".repeat(300_000));
  if (path === "/gzip") {
    return response.setHeader("content-encoding", "gzip").end(gzipSync("squeezed".repeat(100)));
  }
  if (path === "/stream") {
    for (const number of [0, 1, 2]) {
      response.write(`data: ${number}\n\n`);
      await setTimeout(100);
    }
    return response.end();
  }
  if (path === "/slow") await setTimeout(500);
  const seen = Object.entries(request.headers).filter(([name]) => ECHOED.test(name));
  const digest = createHash("sha256").update(sent).digest("hex");
  return response.end(JSON.stringify([request.method, request.url, digest, seen.sort()]));
}

const server = createServer(answer);
server.listen(0, "127.0.0.1", () => {
  console.log(`listening on http://127.0.0.1:${server.address().port}`);
});
