// Usage: node scripts/native.mjs [ARGUMENTS FOR CARGO]    Builds the addon into native/.
// With `--target TRIPLE` the file is named for that platform, and not for this one.
import { execFileSync } from "node:child_process";
import { cpSync, rmSync } from "node:fs";
import { fileURLToPath } from "node:url";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));
const flags = process.argv.slice(2);
const output = (command, ...args) =>
  execFileSync(command, args, { encoding: "utf8", stdio: ["ignore", "pipe", "inherit"] });

const triple = flags.includes("--target")
  ? flags[flags.indexOf("--target") + 1]
  : output("rustc", "--print", "host-tuple");
const platform = { linux: "linux", darwin: "darwin", windows: "win32" }[
  triple.match(/linux|darwin|windows/)?.[0]
];
const arch = { x86_64: "x64", aarch64: "arm64" }[triple.split("-")[0]];
if (!platform || !arch) throw new Error(`there is no name for the platform ${triple}`);

const profile = flags.includes("--profile") ? [] : ["--release"];
const build = ["build", "--locked", "--package", "subgrant-node", ...profile, ...flags];
const [library] = output("cargo", ...build, "--message-format", "json-render-diagnostics")
  .trim()
  .split("\n")
  .map((line) => JSON.parse(line))
  .find((message) => message.target?.name === "subgrant_node").filenames;
const addon = `native/${platform}-${arch}${triple.includes("musl") ? "-musl" : ""}.node`;
// A new file, since a process may have the old one mapped.
rmSync(addon, { force: true });
cpSync(library, addon);
