# Testers drive a browser against a local build and staging, and a reporter files what they find.
version: 1
root: qa
tools:
  browser_navigate: browser.go
  browser_click: browser.act
  browser_type: browser.act
  browser_screenshot: {scope: fs.write, args: {path: filename}}
  mcp__tracker__create_issue: tracker.create
agents:
  qa:
    hands_down: [browser.*, fs.write, tracker.create]
    delegates: [tester, reporter]
  tester:
    scopes:
      browser.go: {args: {url: {host: ["localhost:3000", "*.staging.example"]}}}
      browser.act: {}
      fs.write: {args: {path: {under: [./artifacts]}, fullPage: any}}
  reporter:
    scopes:
      tracker.create:
        args: {project: {one_of: [WEB]}, title: any, labels: {prefix: "qa:", optional: true}}
x-work: |
  qa > tester
  tester 8 browser_navigate {"url": "«http://localhost:3000|https://pr-7.staging.example»/cart/«1..999»?next=https://example.net/"}
  tester 10 browser_click {"selector": "li:nth-child(«1..999») > a[href^='/']"}
  tester 8 browser_type {"selector": "#f«1..999»", "text": "«<img src=x>|Robert'); --|\u0000|👩‍👩‍👧»"}
  tester pauses browser_click {"selector": "#captcha-«1..999»"}
  tester 4 browser_screenshot {"filename": "@/artifacts/12:30:«10..59» #«1..99».png", "fullPage": true}
  tester done
  qa > reporter
  reporter 4 mcp__tracker__create_issue {"project": "WEB", "title": "Bug «1..999»", "labels": «[]|["qa:ui", "qa:p2"]»}
