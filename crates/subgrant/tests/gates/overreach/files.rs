//! The files of a command line, down chains of agents that each hold the file scope in another way.

use fastrand::Rng;
use serde_json::{Value, json};
use subgrant::{Authority, Call};

use super::arguments::FOLDER;

const FOLDERS: [&str; 3] = ["kb", "src", "private"];

/// Each line, the places in [`FOLDERS`] of what it reads, and whether it names a `.env` file.
const LINES: [(&str, &[usize], bool); 8] = [
    ("make test", &[], false),
    ("cat @/kb/a.md", &[0], false),
    ("cd @/src && wc -l app.py ../kb/a.md", &[0, 1], false),
    ("head @/kb/link/pay.txt", &[2], false),
    ("make < @/private/pay.txt", &[2], false),
    ("sh -c 'grep -r x @/src'", &[1], false),
    ("cat @/kb/.env", &[0], true),
    ("python @/kb/.env", &[], true),
];

/// What one agent asks for of the file scope.
#[derive(Clone, Copy, Debug)]
struct Request {
    holds: bool,
    folders: [bool; 3],
    excepts: bool,
}

impl Request {
    fn random(rng: &mut Rng) -> Request {
        Request {
            holds: rng.u8(..5) > 0,
            folders: [(); 3].map(|()| rng.u8(..4) > 0),
            excepts: rng.bool(),
        }
    }

    fn authority(self) -> Authority {
        let line = json!({"shell": ["*"], "reads": "dev.read"});
        let builder =
            Authority::builder().scope_with("dev.run", json!({"args": {"command": line}}));
        let under: Vec<_> =
            (0..3).filter(|at| self.folders[*at]).map(|at| FOLDER.join(FOLDERS[at])).collect();
        let except: Value = if self.excepts { json!(["**/.env*"]) } else { json!([]) };
        let files = json!({"args": {"path": {"under": under, "except": except}}});
        if self.holds { builder.scope_with("dev.read", files) } else { builder }.build().unwrap()
    }

    fn admits(self, reads: &[usize], names_secret: bool) -> bool {
        reads.iter().all(|at| self.holds && self.folders[*at])
            && !(names_secret && self.holds && self.excepts)
    }
}

#[test]
fn a_line_touches_only_the_files_that_every_ancestor_admits() {
    let (mut allowed, mut refused, mut narrower) = (0, 0, 0);
    for seed in 0..300 {
        let rng = &mut Rng::with_seed(seed);
        let chain = [(); 3].map(|()| Request::random(rng));
        let [top, middle, last] = chain.map(Request::authority);
        let held = top.meet(&middle).meet(&last);
        assert!(held.is_narrower_than(&top), "{chain:?}");
        let is_narrower = last.is_narrower_than(&top);
        narrower += usize::from(is_narrower);
        for (line, reads, names_secret) in LINES {
            let line = line.replace('@', &FOLDER.display().to_string());
            let permits = |it: &Authority| {
                it.permits(Call::new("dev.run").arg("command", line.as_str())).is_allowed()
            };
            let expected = chain.iter().all(|request| request.admits(reads, names_secret));
            assert_eq!(permits(&held), expected, "{line} {chain:?}");
            assert!(!is_narrower || !permits(&last) || permits(&top), "{line} {chain:?}");
            *(if expected { &mut allowed } else { &mut refused }) += 1;
        }
    }
    assert!(allowed > 400 && refused > 400 && narrower > 30, "{allowed} {refused} {narrower}");
}
