//! What `grep` and `rg` read, and which names they print.

use super::{Named, Usage};
use crate::rule::shell::argument::Argument;
use crate::rule::shell::files::{Access, Reach};
use crate::rule::shell::filter::Filter;
use crate::rule::shell::options::Sorted;
use crate::rule::shell::programs::{self, Operands, Program, lists};

impl Usage {
    pub(super) fn add_search(
        &mut self,
        program: &Program,
        sorted: &Sorted,
        mut reach: Reach,
        is_piped: bool,
    ) {
        let (lists_names, has_file) = (sorted.has("--files"), sorted.has("-f --file"));
        let files = match lists_names || has_file || sorted.has("-e --regexp") {
            true => &sorted.operands,
            false => self.after_text(program, &sorted.operands),
        };
        // The value of an option that the table lacks was taken for an operand.
        let values = sorted.unknown.iter().filter(|it| lists(programs::SEARCH_OPTIONS, it)).count();
        let files = files.get(if self.best_effort { values } else { 0 }..).unwrap_or_default();
        let reads_pipe = is_piped && files.is_empty() && !has_file;
        if program.operands == Operands::Ripgrep && !lists_names {
            if reads_pipe {
                return;
            }
            reach = reach.max(Reach::Below);
        }
        // `-d recurse` is `-r`, though its value is then taken for the pattern.
        let recurses =
            sorted.unknown.iter().any(|it| it.starts_with("-d") || it.starts_with("--dir"));
        if recurses {
            reach = reach.max(Reach::Below);
        }
        let filter = match program.operands {
            Operands::Ripgrep => Filter::of_ripgrep(sorted),
            _ => Filter::of_grep(sorted),
        };
        if recurses || files.is_empty() && (reach != Reach::Itself || lists_names) {
            self.add_filtered(Access::Read, reach, &[Argument::literal(".")], &filter);
        }
        self.add_filtered(Access::Read, reach, files, &filter);
        if lists_names || sorted.has("-l --files-with-matches") && reach != Reach::Itself {
            let needles = if lists_names { Vec::new() } else { filter.needles };
            self.add_printed(files, &Filter { needles, ..filter });
        }
    }

    pub(super) fn add_printed(&mut self, roots: &[Argument], filter: &Filter) {
        let here = [Argument::literal(".")];
        let roots = if roots.is_empty() { &here } else { roots };
        let listed = roots.iter().map(|root| Named::new(Access::Read, Reach::Below, root));
        self.printed.extend(listed.map(|named| named.filtered(filter)));
    }
}
