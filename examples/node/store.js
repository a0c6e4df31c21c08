// A memory store in Node, with no dependencies:
//   recallcheck run --store-cmd "node examples/node/store.js"
const http = require("node:http");
const readline = require("node:readline");
const { json } = require("node:stream/consumers");

const refuse = (message) => { throw Object.assign(new Error(message), { code: 400 }); };
const dot = (a, b) => a.reduce((sum, x, i) => sum + x * b[i], 0);
const idOf = (hit) => Buffer.from(hit.memory.memory_id); // bytes sort by code point, as ids must
const keyOf = (user_id, memory_id) => JSON.stringify([user_id, memory_id]);

async function embed(env, input) {
  const response = await new Promise((resolve, reject) => {
    const options = { method: "POST", headers: { "content-type": "application/json" } };
    const body = JSON.stringify({ model: "any", input, encoding_format: "base64" });
    http.request(`${env.embeddings_url}/embeddings`, options, resolve).on("error", reject).end(body);
  });
  const { data, error } = await json(response);
  if (error) throw new Error(error.message);
  if (data.length !== input.length) throw new Error("the embedder gave too few vectors");
  return data.map(({ embedding }) => {
    const vector = [...new Float32Array(Uint8Array.from(Buffer.from(embedding, "base64")).buffer)];
    const length = Math.sqrt(dot(vector, vector));
    if (vector.length !== env.dim) refuse("the vector has a wrong length");
    if (!(length > 0 && length < Infinity)) refuse("the vector has no direction");
    return vector.map((x) => x / length);
  });
}

const stores = new Map(); // by handle
const methods = {
  open(_, { handle, env }) {
    stores.set(handle, { env, rows: new Map() });
    const numbers = ["convention", "JavaScript has one number type"];
    return {
      methods: { insert_batch: [], search: ["top_k", "min_score"], forget: [], forget_user: [] },
      traits: {
        durable: false,
        known: { "writes.scalars_keep_*": numbers, "writes.numbers_keep_*": numbers },
      },
    };
  },
  close(_, { handle }) {
    stores.delete(handle);
  },
  async insert_batch({ env, rows }, { memories }) {
    const vectors = await embed(env, memories.map((memory) => memory.content));
    memories.forEach((memory, i) => {
      rows.set(keyOf(memory.user_id, memory.memory_id), { memory, vector: vectors[i] });
    });
  },
  async search({ env, rows }, { user_id, query, top_k = 3, min_score = -Infinity }) {
    if (top_k < 1) refuse("top_k must be at least 1");
    const [wanted] = await embed(env, [query]);
    return [...rows.values()]
      .filter(({ memory }) => memory.user_id === user_id)
      .map(({ memory, vector }) => ({ memory, score: dot(wanted, vector) }))
      .filter(({ score }) => score >= min_score)
      .sort((a, b) => b.score - a.score || idOf(a).compare(idOf(b)))
      .slice(0, top_k);
  },
  forget({ rows }, { user_id, memory_ids }) {
    for (const memory_id of memory_ids) rows.delete(keyOf(user_id, memory_id));
  },
  forget_user({ rows }, { user_id }) {
    for (const [key, { memory }] of rows) if (memory.user_id === user_id) rows.delete(key);
  },
};

readline.createInterface({ input: process.stdin }).on("line", async (line) => {
  const { id, method, params } = JSON.parse(line);
  const answer = { jsonrpc: "2.0", id };
  try {
    answer.result = (await methods[method](stores.get(params.handle), params)) ?? null;
  } catch (error) {
    console.error(error); // standard output is for answers only
    answer.error = { code: Number.isInteger(error.code) ? error.code : 500, message: error.message };
  }
  console.log(JSON.stringify(answer));
});
