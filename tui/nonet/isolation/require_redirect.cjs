// Makes Node.js load a clone's packages in place of those of another checkout.
//
// A dependency in the user's node_modules resolves its imports from there, so it would find the user's copy of a
// workspace package. `replacements` maps the directory of each such package to the clone's.
function installRedirect(replacements) {
  const { fileURLToPath, pathToFileURL } = require("node:url");
  require("node:module").registerHooks?.({
    resolve(specifier, context, resolveNext) {
      const result = resolveNext(specifier, context);
      if (!result.url.startsWith("file:")) return result;
      const file = fileURLToPath(result.url);
      for (const [directory, replacement] of Object.entries(replacements)) {
        const rest = file.slice(directory.length);
        if (file.startsWith(`${directory}/`) && !rest.includes("/node_modules/")) {
          return { ...result, url: pathToFileURL(replacement + rest).href };
        }
      }
      return result;
    },
  });
}
