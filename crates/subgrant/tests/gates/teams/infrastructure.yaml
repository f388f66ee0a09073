# Infrastructure as code: anyone plans, staging is applied freely, and production asks.
version: 1
root: platform
tools:
  write_config: fs.write
  run: shell.run
  apply: {scope: cloud.apply, context: {region: {arg: region}, resources: {arg: changes}}}
agents:
  platform:
    hands_down:
      fs.write: {args: {path: {under: [./infra], except: ["*.tfstate", "secrets/**"]}, text: any}}
      shell.run: {}
      cloud.apply: {ask_unless: {workspace: {one_of: [dev, staging]}}}
    delegates: [author, deployer]
    ceilings: {region: {prefix: eu-}, resources: 50}
  author:
    scopes:
      fs.write: {}
      shell.run:
        args:
          command: {shell: ["terraform fmt *", "terraform validate", "TF_LOG=info terraform plan *", "echo *"]}
  deployer: {scopes: [cloud.apply], ceilings: {resources: 20}}
x-work: |
  platform > author
  author 14 write_config {"path": "@/infra/«modules/vpc|envs/prod|secrets-rotation»/m«1..999».«tf|tfvars»", "text": "name = \"${var.x}\""}
  author 6 run {"command": "terraform fmt m«1..999» && terraform validate || echo 'failed; see log'"}
  author 6 run {"command": "TF_LOG=info terraform plan -var 'n=«1..999»' > /dev/null"}
  platform > deployer
  deployer 6 apply {"workspace": "«dev|staging»", "region": "eu-«west|north»-«1..3»", "changes": «0..20»}
  deployer asks apply {"workspace": "prod", "region": "eu-west-1", "changes": «1..20»}
