// Compiles src/ into dist/.
//
// All is CommonJS, so that `import` and `require` share one copy of its state. Each file in
// src/adapters is also an ES module, so that it loads the same copy of its framework as its user does.
import { execFileSync } from "node:child_process";
import { cpSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));
const tsc = (...flags) =>
  execFileSync(process.execPath, ["node_modules/typescript/bin/tsc", ...flags], {
    stdio: "inherit",
  });

rmSync("dist", { recursive: true, force: true });
tsc();
tsc("--module", "esnext", "--moduleResolution", "bundler", "--outDir", "dist/modules");
renameSync("dist/modules/adapters", "dist/esm");
rmSync("dist/modules", { recursive: true });
writeFileSync("dist/esm/package.json", '{ "type": "module" }\n');
for (const license of ["LICENSE-APACHE", "LICENSE-MIT"]) cpSync(`../${license}`, `dist/${license}`);
