//! The proof that one authority holds no more than another.
//!
//! [`Authority::meet`] builds a child that is narrower than its parent. This checks the same of
//! an authority that came from elsewhere, such as a ledger or a token. It may fail to see that a
//! narrow one is narrow, and it never takes a wide one for narrow.

use super::{Authority, Block, Bound, Ceiling, Custom};
use crate::scope::Scope;

/// How an authority stands to the one that it is compared with.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Relation {
    /// It was handed down, so it may hold only what the other can pass on.
    Child,
    /// It stands beside the other, so it may also do what the other may do itself.
    Peer,
}

/// A way in which an authority holds more than its parent.
#[derive(Debug, thiserror::Error)]
enum Widening<'a> {
    #[error("it holds the scope {0}, which its parent does not")]
    Scope(&'a Scope),
    #[error("its ttl is longer than its parent's")]
    Ttl,
    #[error("it is not bound by its parent's {0}")]
    Ceiling(&'a Ceiling),
    #[error("it drops or loosens one of its parent's rules on {0}")]
    Rules(&'a Scope),
}

/// Whether the second custom ceiling is at least as strict as the first.
type Subsumes<'a> = &'a dyn Fn(&Custom, &Custom) -> bool;

impl Authority {
    /// The first way in which this holds more than a child of `parent` may.
    pub fn widening(&self, parent: &Authority) -> Option<String> {
        let found = self.widening_by(parent, Relation::Child, &|_, _| false);
        found.map(|widening| widening.to_string())
    }

    /// Whether this holds no more than `other`, which it may equal.
    ///
    /// `subsumes(theirs, ours)` compares two custom ceilings that are written differently.
    pub fn is_narrower_than(
        &self,
        other: &Authority,
        subsumes: &dyn Fn(&Custom, &Custom) -> bool,
    ) -> bool {
        self.widening_by(other, Relation::Peer, subsumes).is_none()
    }

    /// A call passes when its scope, its time, every ceiling and every block allow it. So this is
    /// no wider than `parent` if it is no wider in each of the four, taken alone.
    fn widening_by<'a>(
        &'a self,
        parent: &'a Authority,
        relation: Relation,
        subsumes: Subsumes<'_>,
    ) -> Option<Widening<'a>> {
        // Using and passing on count alike: a parent may hand down what it cannot use itself.
        if let Some(scope) = self.held().find(|scope| !parent.holds(scope.as_str())) {
            return Some(Widening::Scope(scope));
        }

        // No ttl means no limit, which is longer than any.
        if let Some(most) = parent.parts().ttl
            && self.parts().ttl.is_none_or(|ttl| ttl > most)
        {
            return Some(Widening::Ttl);
        }

        // Ceilings of our own can only narrow, so it is the parent's that must each be matched.
        for ceiling in &parent.parts().ceilings {
            if !self.keeps_ceiling(ceiling, subsumes) {
                return Some(Widening::Ceiling(ceiling));
            }
        }

        self.loosened_scope(parent, relation).map(Widening::Rules)
    }

    /// Whether one of our ceilings is at least as strict as `theirs`.
    fn keeps_ceiling(&self, theirs: &Ceiling, subsumes: Subsumes<'_>) -> bool {
        self.parts().ceilings.iter().any(|own| match (&theirs.bound, &own.bound) {
            // Only the user's code knows what two different custom ceilings mean.
            (Bound::Custom(wider), Bound::Custom(narrower)) if wider != narrower => {
                theirs.key == own.key && subsumes(wider, narrower)
            }
            _ => own.implies(theirs),
        })
    }

    /// Whether our command lines under `scope` may touch no file that `other`'s own may not.
    pub fn keeps_files_of(&self, other: &Authority, scope: &Scope) -> bool {
        let [ours, theirs]: [Vec<Block>; 2] =
            [self, other].map(|it| it.own_blocks().cloned().collect());
        let uses = |holder: &Authority, files: &Scope| holder.parts().scopes.covers(files.as_str());
        other.blocks_on(scope.as_str()).flat_map(Block::file_scopes).all(|files| {
            (uses(other, files) || !uses(self, files)) && keeps_rules(&ours, &theirs, files)
        })
    }

    /// The first scope on which our blocks demand less than `parent`'s.
    ///
    /// An authority has two sets of blocks: those on its holder's calls, and those that it passes
    /// down. Both must keep to what the parent passes down. Were only the first checked, a child
    /// could obey a rule itself and hand a grandchild the scope without it.
    fn loosened_scope(&self, parent: &Authority, relation: Relation) -> Option<&Scope> {
        let inherited: Vec<Block> = parent.passed_down().collect();

        let on_our_calls: Vec<Block> = self.own_blocks().cloned().collect();
        let on_their_calls: Vec<Block> = parent.own_blocks().cloned().collect();
        for scope in self.parts().scopes.iter() {
            if keeps_blocks(&on_our_calls, &inherited, scope) {
                continue;
            }
            // An agent may have looser rules for itself than it hands down. No child can have
            // those, but a peer can: otherwise such an authority would be wider than itself.
            let may_do_as_they_do = relation == Relation::Peer
                && parent.parts().scopes.covers(scope.as_str())
                && self.keeps_files_of(parent, scope)
                && keeps_blocks(&on_our_calls, &on_their_calls, scope);
            if !may_do_as_they_do {
                return Some(scope);
            }
        }

        // Every scope that we hold can be passed on, whether or not we may use it.
        let passed_on: Vec<Block> = self.passed_down().collect();
        self.held().find(|scope| !keeps_blocks(&passed_on, &inherited, scope))
    }
}

/// Whether `own` keeps to `demanded` on `scope`, and on the scopes that judge its files.
fn keeps_blocks(own: &[Block], demanded: &[Block], scope: &Scope) -> bool {
    let bearing = demanded.iter().filter(|block| block.applies_to(scope.as_str()));
    keeps_rules(own, demanded, scope)
        && bearing.flat_map(Block::file_scopes).all(|files| keeps_rules(own, demanded, files))
}

/// Whether each of `demanded` that bears on `scope` is implied there by one of `own`.
///
/// It must be one block alone. Two might imply it between them, but that is not looked for, which
/// errs towards "wider". A meet copies its parent's blocks, so it always has the one.
fn keeps_rules(own: &[Block], demanded: &[Block], scope: &Scope) -> bool {
    let mut bearing = demanded.iter().filter(|block| block.applies_to(scope.as_str()));
    bearing.all(|block| own.iter().any(|own| own.implies_within(block, scope)))
}
