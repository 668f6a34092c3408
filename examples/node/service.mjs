import { existsSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

async function ship(request) {
  const order = await json(request).catch(() => null);
  if (typeof order?.item !== "string") return [422, {}, "not an order"]; // park at once
  if (existsSync("closed")) return [503, { "Retry-After": "1" }]; // wait, and spend no attempt
  if (!readFileSync("stock.txt", "utf8").split(/\s+/).includes(order.item)) {
    return [409, { "Rehop-Error-Class": "OutOfStock" }, `no ${order.item}`]; // retry, then park
  }
  const { "rehop-message-id": id, "rehop-attempt": attempt } = request.headers;
  console.log(`shipped ${id} at attempt ${attempt}`);
  return [204, {}];
}

const server = createServer(async (request, response) => {
  const [status, headers, body] = await ship(request).catch((error) => [500, {}, error.stack]);
  response.writeHead(status, headers).end(body);
}).listen(process.env.PORT ?? 8000, process.env.HOST ?? "127.0.0.1");
process.on("SIGTERM", () => server.close()); // finishes the calls that it has
