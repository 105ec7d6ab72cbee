// The default ids are hashes of names, one of which holds the checkout's absolute path.
module.exports = { optimization: { moduleIds: "natural", chunkIds: "natural" } };
