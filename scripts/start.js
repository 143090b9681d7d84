// `npm start` runs the demo, `npm start -- FLAGS` is `bootsmith serve FLAGS`, and `npm start -- COMMAND` is that command.
const [, , first] = process.argv;
if (first === undefined) process.argv.push("demo");
else if (first.startsWith("-")) process.argv.splice(2, 0, "serve");
await import("../dist/src/cli/main.js");
