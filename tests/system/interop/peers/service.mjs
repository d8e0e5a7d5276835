// Answers every request with prom-client's default metrics.
import { createServer } from "node:http";
import { collectDefaultMetrics, register } from "prom-client";

collectDefaultMetrics();
const server = createServer(async (_, response) => response.end(await register.metrics()));
server.listen(0, "127.0.0.1", () => {
  console.log(`listening on http://127.0.0.1:${server.address().port}`);
});
