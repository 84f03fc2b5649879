// A gRPC server that is not grpcio. Takes its options as JSON, prints its port, and ends with stdin.
const grpc = require("@grpc/grpc-js");

const server = new grpc.Server(JSON.parse(process.argv[2]));
const same = (bytes) => bytes;
server.register("/t.T/Echo", (call, respond) => respond(null, call.request), same, same, "unary");
server.bindAsync("127.0.0.1:0", grpc.ServerCredentials.createInsecure(), (error, port) => {
  if (error) throw error;
  console.log(port);
});
process.stdin.on("end", () => process.exit()).resume();
