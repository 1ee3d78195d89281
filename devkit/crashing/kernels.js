const assert = require("assert");

const bugs = {
  row(n) { return [][n].length; },
  bias(n) { return [][n].length; },
  header(n) { return Buffer.alloc(n + 4).readUInt32LE(n + 4); },
  payload(n) { return Buffer.alloc(n + 4).readUInt32LE(n + 4); },
  equal(n) { assert.strictEqual(n, 1); },
  recursion(n) { return bugs.recursion(n + 1) + 1; },
};

bugs[process.argv[2]](Number(process.argv[3]));
