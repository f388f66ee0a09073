//! The report's two drawings: the delegation tree, and each agent's activity.

use std::collections::{BTreeMap, HashMap};
use std::fmt::{self, Formatter};

use super::sections::badge;
use super::{Html, Page, clipped};
use crate::story::{Agent, Kind};
use crate::verdict::counted;

const BOX_WIDTH: f64 = 264.0;
const BOX_HEIGHT: f64 = 88.0;
const COLUMN: f64 = BOX_WIDTH + 44.0;
const LINE: f64 = BOX_HEIGHT + 14.0;

const MOST_LANES: usize = 24;
const LANE_HEIGHT: usize = 24;
const LABEL_WIDTH: f64 = 170.0;
const TRACK_WIDTH: f64 = 830.0;
/// A long run's entries share this many marks in each lane.
const MOST_MARKS: u64 = 120;

impl Page<'_> {
    pub(super) fn tree(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let corners = self.layout();
        let width = corners.values().map(|(x, _)| x + BOX_WIDTH).fold(0.0, f64::max) + 2.0;
        let height = corners.values().map(|(_, y)| y + BOX_HEIGHT).fold(0.0, f64::max) + 2.0;
        write!(
            f,
            "<section id=tree><h2>Delegation tree</h2><div class='panel drawing'>\
             <svg width={width} height={height} viewBox='-1 -1 {width} {height}' aria-label='Who handed work to whom'>"
        )?;
        for (place, agent) in self.agents() {
            let Some((x, y)) = corners.get(&place) else { continue };
            if let Some((left, top)) = agent.parent.and_then(|parent| corners.get(&parent)) {
                let (from, to) = (top + BOX_HEIGHT / 2.0, y + BOX_HEIGHT / 2.0);
                let (start, middle) = (left + BOX_WIDTH, (left + BOX_WIDTH + x) / 2.0);
                write!(f, "<path d='M{start} {from}C{middle} {from} {middle} {to} {x} {to}'/>")?;
            }
            self.agent_box(f, place, agent, (*x, *y))?;
        }
        f.write_str("</svg></div>")?;
        if let Some(rest) = Some(self.story.agents.len() - corners.len()).filter(|rest| *rest > 0) {
            let rest = counted(rest as u64, "later agent", "later agents");
            write!(
                f,
                "<p class=lead>The timeline, and <code>subgrant view</code>, also have {rest}.</p>"
            )?;
        }
        f.write_str("</section>\n")
    }

    fn agent_box(
        &self,
        f: &mut Formatter<'_>,
        place: usize,
        agent: &Agent,
        (x, y): (f64, f64),
    ) -> fmt::Result {
        let status = if self.fails(agent) { "fails" } else { agent.ended.unwrap_or_default() };
        let task = if agent.parent.is_some() { &agent.task } else { "root" };
        let class = if agent.refused > 0 { "refused" } else { "quiet" };
        writeln!(
            f,
            "<a href='#agent-{place}' class='node {status}'><svg x={x} y={y} width={BOX_WIDTH} height={BOX_HEIGHT}>\
             <title>{}</title><rect x=1 y=1 width={} height={} rx='8'/><text x=12 y=22 class=name>{}</text>\
             <text x=12 y=40 class=quiet>{}</text><text x=12 y=58 class=scopes>{}</text>\
             <text x=12 y=76>{} allowed<tspan class={class} dx=8>{} refused</tspan></text>\
             <text x={} y=21 class=status>{status}</text></svg></a>",
            Html(&clipped(&agent.name, 200)),
            BOX_WIDTH - 2.0,
            BOX_HEIGHT - 2.0,
            Html(&clipped(&agent.name, if status.is_empty() { 27 } else { 20 })),
            Html(&clipped(task, 38)),
            Html(&scopes(agent)),
            agent.allowed,
            agent.refused,
            BOX_WIDTH - 10.0,
        )
    }

    /// The top left corner of each box. Each leaf has a line, and a parent is level with its first child.
    fn layout(&self) -> HashMap<usize, (f64, f64)> {
        let roots = self.agents().filter(|(_, agent)| agent.parent.is_none());
        let mut stack: Vec<(usize, f64)> = roots.map(|(place, _)| (place, 0.0)).collect();
        stack.reverse();
        let (mut corners, mut y) = (HashMap::new(), 0.0);
        while let Some((place, x)) = stack.pop() {
            corners.insert(place, (x, y));
            let children =
                self.story.agents.get(place).into_iter().flat_map(|agent| &agent.children);
            let waiting = stack.len();
            stack.extend(
                children.rev().filter(|at| self.is_shown(**at)).map(|at| (*at, x + COLUMN)),
            );
            if stack.len() == waiting {
                y += LINE;
            }
        }
        corners
    }

    /// A lane for each agent, with a mark wherever it acted. Where entries share a mark, the gravest shows.
    pub(super) fn lanes(&self, f: &mut Formatter<'_>) -> fmt::Result {
        const BY_GRAVITY: [Kind; 6] = [
            Kind::Started,
            Kind::Allowed,
            Kind::Held,
            Kind::Unenforced,
            Kind::Denied,
            Kind::Revoked,
        ];
        let entries = self.story.rows.last().map_or(1, |row| row.seq + 1);
        let (slots, lanes) = (entries.min(MOST_MARKS), self.story.agents.len().min(MOST_LANES));
        let mut marks = BTreeMap::new();
        for row in &self.story.rows {
            let gravity = BY_GRAVITY.iter().position(|kind| *kind == row.kind);
            let (Some(agent), Some(gravity)) = (row.agent, gravity) else { continue };
            let mark = marks
                .entry((agent.min(lanes - 1), row.seq * slots / entries))
                .or_insert((gravity, row));
            if gravity > mark.0 {
                *mark = (gravity, row);
            }
        }

        let (width, height) = (LABEL_WIDTH + TRACK_WIDTH, lanes * LANE_HEIGHT);
        write!(
            f,
            "<p class=lead>Entries in order, from left to right. <span class='badge info'>started</span> \
             <span class='badge good'>allowed</span> <span class='badge warn'>held or unenforced</span> \
             <span class='badge bad'>denied or revoked</span></p>\
             <div class='panel drawing'><svg class=lanes viewBox='0 0 {width} {height}' aria-label='When each agent acted'>"
        )?;
        for lane in 0..lanes {
            let is_shared = lane + 1 == lanes && self.story.agents.len() > lanes;
            let name =
                clipped(if is_shared { "all the others" } else { self.name(Some(lane)) }, 22);
            let middle = lane * LANE_HEIGHT + LANE_HEIGHT / 2;
            write!(
                f,
                "<text y={}>{}</text><path d='M{LABEL_WIDTH} {middle}H{width}'/>",
                middle + 4,
                Html(&name)
            )?;
        }
        let step = TRACK_WIDTH / slots as f64;
        for ((lane, slot), (_, row)) in marks {
            let (x, y, seq) = (LABEL_WIDTH + slot as f64 * step, lane * LANE_HEIGHT + 5, row.seq);
            let ((class, word), size) = (badge(row.kind), (step - 1.0).min(14.0));
            write!(
                f,
                "<a href='#entry-{seq}'><rect class={class} x={x:.1} y={y} width={size:.1} height=14 rx=3>\
                 <title>{seq}: {} {word}</title></rect></a>",
                Html(&clipped(&row.what, 80))
            )?;
        }
        f.write_str("</svg></div>")
    }
}

/// As many of the scopes that an agent holds as fit in its box, and a count of the rest.
fn scopes(agent: &Agent) -> String {
    const ROOM: usize = 29;
    let held: Vec<_> = agent.authority.iter().flat_map(|a| a.held()).map(|s| s.as_str()).collect();
    let mut length = 0;
    let fitting = held.iter().enumerate().take_while(|(place, scope)| {
        length += scope.len() + 1;
        *place == 0 || length <= ROOM
    });
    let shown: Vec<_> = fitting.map(|(_, scope)| clipped(scope, ROOM)).collect();
    match held.len() - shown.len() {
        0 => shown.join(" "),
        rest => format!("{} +{rest}", shown.join(" ")),
    }
}
