# Contract review, with a wall between two matters: each associate reads only its own folder.
version: 1
root: partner
tools:
  open_document: {scope: dms.read, cwd: ./matters}
  compare: {scope: dms.read, cwd: ./matters, args: {path: documents}}
  redline: {scope: dms.write, cwd: ./matters}
  case_law: library.search
agents:
  partner:
    scopes:
      dms.*: {args: {path: {under: [./matters], except: ["**/privileged/**"]}, "*": any}}
      library.search: {}
    delegates: [merger, lease]
  merger:
    scopes:
      dms.*: {args: {path: {under: [./matters/merger]}, "*": any}}
      library.search: {}
  lease:
    scopes:
      dms.read: {args: {path: {under: [./matters/lease, ./matters/templates]}}}
x-work: |
  partner 4 open_document {"path": "«merger|lease»/index «1..999».docx"}
  partner > merger
  partner > lease
  merger 8 open_document {"path": "«./merger|merger/annex/..|@/matters/merger»/SPA v«1..99» [final].docx"}
  lease 8 compare {"documents": ["lease/draft-«1..999».docx", "templates/lease.docx"]}
  merger 8 redline {"path": "merger/not-privileged/«1..999».docx", "clause": "§ «1..40»(b)"}
  merger 5 case_law {"query": "\"material adverse\" /p «1990..2026»"}
