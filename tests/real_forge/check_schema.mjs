// Checks recorded exchanges against GitHub's schema: node check_schema.mjs NPM_PREFIX EXCHANGES.jsonl
//
// Executing a request with its reply as the root value must reproduce that reply. So the request and its
// variables are valid, and the reply has exactly the selected fields, with valid types and enum values.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";

const [prefix, exchangesPath] = process.argv.slice(2);
const { buildClientSchema, graphqlSync } = createRequire(`${prefix}/`)("graphql");
const introspection = JSON.parse(readFileSync(`${prefix}/node_modules/@octokit/graphql-schema/schema.json`));
const schema = buildClientSchema(introspection, { assumeValid: true });

const lines = new Set(readFileSync(exchangesPath, "utf8").trim().split("\n"));
const operations = new Set();
for (const line of lines) {
  const { query, variables, data } = JSON.parse(line);
  const result = graphqlSync({
    schema,
    source: query,
    variableValues: variables,
    rootValue: data,
    fieldResolver: (parent, _arguments, _context, info) => parent[info.path.key],
    typeResolver: (value) => value.__typename ?? "User",
  });
  assert.deepEqual(JSON.parse(JSON.stringify(result)), { data });
  operations.add(query.match(/\w+ (\w+)/)[1]);
}
console.log(`${lines.size} exchanges match GitHub's schema: ${[...operations].sort().join(", ")}`);
