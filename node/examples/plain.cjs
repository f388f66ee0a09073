// With no framework, from CommonJS: a sub-agent may read the CRM, but not export it.
const { Gate } = require("subgrant");

const gate = new Gate(`${__dirname}/crm.yaml`);
const query = gate.tool("crm_query", ({ limit }) => console.log(`  crm_query ran: ${limit} rows`));
const exportAll = gate.tool("crm_export", () => console.log("  crm_export ran"));

gate.run(async (run) => {
  await gate.handoff("summarizer", async () => {
    await query({ limit: 4200 });
    await exportAll({}).catch((denial) => console.log(denial.message));
  });
  console.log(`See what happened: subgrant view ${run.path}`);
});
