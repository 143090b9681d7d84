// `npm start` runs the demo; `npm start -- FLAGS` is `bootsmith serve FLAGS`.
process.argv.splice(2, 0, process.argv.length > 2 ? "serve" : "demo");
await import("../dist/src/cli/main.js");
