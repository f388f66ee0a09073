//! Teams doing their jobs. Each file in `teams/` is a policy, with the team's work under `x-work`.
//!
//! | Line of work | Means |
//! |---|---|
//! | `a > b` | `a` hands work to `b` |
//! | `a >> b` | `a` transfers control to `b` |
//! | `a 3 tool {...}` | `a` makes three calls, each of which must run |
//! | `a asks tool {...}` | the call is held, approved, and must then run |
//! | `a pauses tool {...}` | the call runs, is paused, and must re-enter |
//! | `a done` | `a` completes |
//! | `wait 600`, `restart` | seconds pass; another process resumes the run |
//!
//! In arguments, `«x|y»` is one of those, `«1..9»` is a number in that range, and `@/` is the
//! policy's folder.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use fastrand::Rng;
use subgrant::evidence::Verifier;
use subgrant::keys::VerifyingKey;
use subgrant::{Completion, Gate, Guard, Policy, Run, Store, ToolCall, Value};

/// A team works through fresh runs until it has made this many distinct calls.
const CALLS_OF_A_TEAM: usize = 250;

#[test]
fn no_honest_call_is_blocked() {
    let teams = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/gates/teams");
    let (mut count, mut calls, mut runs) = (0, 0, 0);
    for file in teams.read_dir().unwrap().map(|file| file.unwrap().path()) {
        let mut team = Team::hired(&file);
        while team.calls.len() < CALLS_OF_A_TEAM {
            team.work();
            assert!(team.runs < 50, "{}: its calls are too much alike", team.name);
        }
        team.assert_all_took_part();
        (count, calls, runs) = (count + 1, calls + team.calls.len(), runs + team.runs);
    }
    println!("{count} teams made {calls} distinct calls in {runs} runs");
    assert!(count >= 20 && calls >= 5_000);
}

struct Team {
    name: String,
    text: String,
    folder: tempfile::TempDir,
    rng: Rng,
    runs: usize,
    /// The agent, tool and arguments of each call that ran.
    calls: HashSet<(String, String, String)>,
    seconds: Arc<AtomicU64>,
}

impl Team {
    fn hired(file: &Path) -> Team {
        let (text, folder) = (std::fs::read_to_string(file).unwrap(), tempfile::tempdir().unwrap());
        std::fs::write(folder.path().join("subgrant.yaml"), &text).unwrap();
        let (name, rng) = (file.file_name().unwrap().display().to_string(), Rng::with_seed(0));
        Team { name, text, folder, rng, runs: 0, calls: HashSet::new(), seconds: Arc::default() }
    }

    /// The current run, as a process that has just started finds it.
    fn resume(&self) -> Run {
        let (folder, seconds) = (self.folder.path(), self.seconds.clone());
        let now = move || Duration::from_secs(seconds.load(Ordering::Relaxed));
        let gate = Gate::builder()
            .policy_file(folder.join("subgrant.yaml"))
            .store(Store::folder(folder.join(".subgrant")))
            .clock(move || SystemTime::UNIX_EPOCH + now());
        let run = gate.build().and_then(|gate| gate.run(Some(&format!("r{}", self.runs)), None));
        run.unwrap_or_else(|error| panic!("{}: {error}", self.name))
    }

    fn work(&mut self) {
        self.runs += 1;
        let (mut run, mut allowed) = (self.resume(), 0);
        let mut agents = HashMap::from([(run.root().agent_id().to_owned(), run.root().clone())]);
        let work = self.text.split_once("x-work: |\n").unwrap().1.to_owned();
        for line in work.lines().map(str::trim) {
            let place = format!("{}: {line}", self.name);
            match line.splitn(4, ' ').collect::<Vec<_>>()[..] {
                ["restart"] => {
                    run = self.resume();
                    agents.values_mut().for_each(|it| *it = run.root().at(&it.node_id()).unwrap());
                }
                ["wait", time] => {
                    _ = self.seconds.fetch_add(time.parse().unwrap(), Ordering::Relaxed)
                }
                [agent, "done"] => {
                    assert_eq!(agents[agent].complete().unwrap(), Completion::Completed)
                }
                [from, verb @ (">" | ">>"), to] => {
                    let pass = if verb == ">" { Guard::handoff } else { Guard::transfer };
                    let next = pass(&agents[from], to, "the next step", None);
                    agents.insert(to.into(), next.unwrap_or_else(|why| panic!("{place}: {why}")));
                }
                [agent, how, tool, args] => {
                    for _ in 0..how.parse().unwrap_or(1) {
                        self.call(&run, &agents[agent], how, tool, args);
                        allowed += 1;
                    }
                }
                _ => panic!("{place} is no line of work"),
            }
        }
        run.close().unwrap();
        let key = VerifyingKey::load(self.folder.path().join(".subgrant/signing.pub")).unwrap();
        let verdict = Verifier::new().key(key).verify_file(run.path().unwrap()).unwrap();
        assert!(verdict.ok && verdict.sealed, "{}: {:?}", self.name, verdict.failures);
        assert_eq!(verdict.actions_checked, allowed, "{}", self.name);
    }

    fn call(&mut self, run: &Run, guard: &Guard, how: &str, tool: &str, args: &str) {
        let args = filled(args, &mut self.rng);
        let placed = args.replace("@/", &format!("{}/", self.folder.path().display()));
        let place = format!("{}: {} calls {tool} {args}", self.name, guard.agent_id());
        let value = Value::parse(placed.as_bytes()).unwrap_or_else(|why| panic!("{place}: {why}"));
        // Frameworks' ids repeat.
        let admit = || guard.admit(ToolCall::new(tool, value.clone()).id("call_0"));
        match how {
            "asks" => {
                let held = admit().approval().unwrap_or_else(|| panic!("{place}: it was not held"));
                run.approve(&held.id, "ana").unwrap();
            }
            "pauses" => admit().pause().unwrap(),
            _ => {}
        }
        let permit = admit();
        assert!(permit.is_allowed(), "{place}: {}", permit.decision());
        permit.finish().unwrap();
        self.calls.insert((guard.agent_id().into(), tool.into(), args));
    }

    fn assert_all_took_part(&self) {
        let policy = Policy::parse(&self.text).unwrap();
        let (agents, tools): (BTreeSet<_>, BTreeSet<_>) =
            self.calls.iter().map(|(agent, tool, _)| (agent.as_str(), tool.as_str())).unzip();
        assert!(agents.len() >= 2, "{}", self.name);
        let listed = policy.compiled().tools.keys().map(|tool| tool.as_str()).collect();
        assert_eq!(tools, listed, "{}", self.name);
    }
}

fn filled(template: &str, rng: &mut Rng) -> String {
    let Some((before, rest)) = template.split_once('«') else { return template.into() };
    let (blank, after) = rest.split_once('»').unwrap();
    let range =
        blank.split_once("..").and_then(|(a, b)| a.parse::<i64>().ok().zip(b.parse::<i64>().ok()));
    let value = match range {
        Some((least, most)) => rng.i64(least..=most).to_string(),
        None => rng.choice(blank.split('|').collect::<Vec<_>>()).unwrap().into(),
    };
    [before, &value, &filled(after, rng)].concat()
}
