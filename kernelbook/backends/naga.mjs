// Translates a JSON list of WGSL texts. Its arguments are naga-wasm's URL, and msl or hlsl.
const [url, to] = process.argv.slice(2);
const { translate } = await import(url);
const options = to === "msl" ? { langVersion: [3, 1] } : { shaderModel: "6_0" };

const chunks = [];
for await (const chunk of process.stdin) chunks.push(chunk);
const results = JSON.parse(Buffer.concat(chunks).toString()).map((source) => {
  try {
    return { code: translate({ from: "wgsl", to, source, options }) };
  } catch (error) {
    return { error: error.formatted ?? String(error) };
  }
});
process.stdout.write(JSON.stringify(results));
