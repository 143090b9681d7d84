import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import globals from "globals";
import ts from "typescript-eslint";

// Imports point down these lists. Folders on one row don't import each other.
const layers = [
  ["cli"],
  ["doctor"],
  ["daemon", "import", "simulate"],
  ["dhcp", "tftp", "nbd", "machine-api", "admin-api", "webhooks"],
  ["boot", "backup"],
  ["systems", "discovery", "roots", "power"],
  ["debian"],
  ["assets"],
  ["fleet"],
  ["cluster"],
  ["telemetry"],
  ["resources"],
  ["documents"],
  ["match", "template", "ignition", "store", "disk"],
  ["inventory"],
  ["net", "text"],
];
const fleetLayers = [
  "apply",
  "views",
  "netboot",
  "runs",
  "claims",
  "switching",
  "render",
  "machine",
  "rules",
  "leases",
  "records",
].map((folder) => [folder]);

const notBelow = (rows, folder) =>
  rows
    .slice(0, rows.findIndex((row) => row.includes(folder)) + 1)
    .flat()
    .filter((other) => other !== folder);

const forbid = (path, folders) => ({
  files: [`src/${path}/**`],
  rules: {
    "no-restricted-imports": [
      "error",
      {
        patterns: [
          {
            regex: `^(\\.\\./)+(${folders.join("|")})/`,
            message: "Imports point down the layers in docs/reference/internals.md.",
          },
          ...(path.startsWith("fleet")
            ? [{ regex: "^(node:(dgram|net|https?)|fastify)$", message: "fleet/ has no sockets and no HTTP." }]
            : []),
        ],
      },
    ],
  },
});

export default defineConfig(
  { ignores: ["dist/", ".tap/", ".cache/", ".vagrant/"] },
  js.configs.recommended,
  { languageOptions: { globals: globals.node } },
  { files: ["test/**/*.ts"], extends: [ts.configs.recommended] },
  {
    files: ["src/**/*.ts", "dashboard/**/*.ts"],
    extends: [ts.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      "@typescript-eslint/explicit-function-return-type": ["error", { allowExpressions: true }],
      "@typescript-eslint/restrict-template-expressions": ["error", { allowNumber: true }],
      "@typescript-eslint/no-confusing-void-expression": [
        "error",
        { ignoreArrowShorthand: true, ignoreVoidReturningFunctions: true },
      ],
      "@typescript-eslint/no-unused-vars": ["error", { ignoreRestSiblings: true, argsIgnorePattern: "^_" }],
      "@typescript-eslint/switch-exhaustiveness-check": ["error", { considerDefaultExhaustiveForUnions: true }],
    },
  },
  {
    files: ["src/**/*.ts"],
    ignores: ["src/fleet/machine/transition.ts", "src/backup/format-1.ts"],
    rules: {
      "no-restricted-syntax": [
        "error",
        {
          selector: 'ObjectExpression > Property[key.name="lifecycle"]',
          message: "Only fleet/machine/transition.ts changes a machine's state.",
        },
      ],
    },
  },
  layers.slice(1).flatMap((row) => row.map((folder) => forbid(folder, notBelow(layers, folder)))),
  fleetLayers
    .flat()
    .map((folder) => forbid(`fleet/${folder}`, [...notBelow(layers, "fleet"), ...notBelow(fleetLayers, folder)])),
);
