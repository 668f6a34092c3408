// Answers every request at once. Prints its port, and later the seconds from the first message to the last.
import { createServer } from "node:http";

const messages = Number(process.argv[2]);
let seen = 0;
let first;
const server = createServer((request, response) => {
  first ??= performance.now();
  request.on("end", () => response.writeHead(204).end()).resume();
  if (++seen === messages) console.log((performance.now() - first) / 1000);
}).listen(0, "127.0.0.1", () => console.log(server.address().port));
