// Does what each message's body says, and prints a line for each call. Its argument is a port or a
// socket's path; with KEY and CERT it speaks TLS.
import http from "node:http";
import https from "node:https";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

let wasBusy = false;

async function handle(request, response) {
  if (request.headers["content-length"] > 1e6) {
    return response.writeHead(413, { Connection: "close" }).end(() => request.socket.destroy());
  }
  const body = await text(request);
  const { url, headers } = request;
  console.log(JSON.stringify({ body, url, headers, at: Date.now(), port: request.socket.remotePort }));
  const [action, number] = body.split(" ");
  if (action === "sleep") await sleep(Number(number));
  if (action === "crash") await sleep(100).then(() => process.exit(1));
  if (action === "hang-up") return request.socket.end();
  if (action === "redirect") return response.writeHead(307, { Location: "/elsewhere" }).end();
  if (action === "busy" && !wasBusy) {
    wasBusy = true;
    return response.writeHead(429, { "Retry-After": number }).end();
  }
  if (action === "flood") {
    response.writeHead(Number(number));
    const more = () => response.write("x".repeat(1 << 20), (error) => error || more());
    return more();
  }
  if (action === "stall") return response.writeHead(Number(number)).write("so far");
  response.end();
}

const { KEY, CERT } = process.env;
const server = KEY ? https.createServer({ key: KEY, cert: CERT }, handle) : http.createServer(handle);
const address = process.argv[2];
server.listen(Number(address) ? { port: Number(address), host: "127.0.0.1" } : address, () => console.error("listening"));
