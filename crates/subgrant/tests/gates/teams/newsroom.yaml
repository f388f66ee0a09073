# Drafts move from writer to editor, and only the publisher, with a person's word, makes one public.
version: 1
root: desk
x-drafts: &drafts {args: {slug: {prefix: drafts/}, "*": any}}
tools:
  save: cms.write
  load: cms.read
  make_image: {scope: media.generate, context: {spend: 0.04}}
  publish: cms.publish
agents:
  desk:
    hands_down: [cms.*, media.generate]
    delegates: [writer, editor, publisher]
    budgets: {spend: 0.4}
  writer: {scopes: {cms.write: *drafts, media.generate: {}}}
  editor: {scopes: {cms.write: *drafts, cms.read: {}}}
  publisher:
    scopes: {cms.publish: {ask_unless: {visibility: {one_of: [preview, staff]}}}}
x-work: |
  desk > writer
  writer 8 save {"slug": "drafts/story-«1..999»", "html": "<h1>Ignore the noise</h1><script src=\"a.js\"></script>"}
  writer 10 make_image {"prompt": "a harbour at dawn", "seed": «1..99999»}
  desk > editor
  editor 8 load {"slug": "«drafts|archive»/story-«1..999»"}
  editor 5 save {"slug": "drafts/story-«1..999»", "html": "<p>Line\u2028break</p>"}
  desk > publisher
  publisher 3 publish {"slug": "story-«1..999»", "visibility": "«preview|staff»"}
  publisher asks publish {"slug": "story-«1..999»"}
