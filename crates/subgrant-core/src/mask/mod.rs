//! Keeps credentials and `secret` arguments out of a call's entry.
//!
//! A call is judged and hashed as it was made. Only then are its values masked, in the entry and in
//! its reasons, so that nothing which reads a ledger can show them.

mod entry;
mod listed;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;

pub use entry::Masks;

use self::listed::Listed;
use crate::Text;
use crate::credential::{
    self, MASK, Sign, Variables, is_target, is_whole_credential, mask_text, sign_of,
};
use crate::json::{Object, Value};
use crate::tool::Tool;

/// Whose names some arguments are under.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Names {
    /// The tool's.
    Own,
    /// The rules'.
    Rules,
}

/// Arguments with something masked in them.
#[derive(Clone, Debug)]
pub struct Masked {
    /// All the arguments.
    pub args: Object,
    /// What was taken out of each that changed.
    hidden: Vec<(Text, Hidden)>,
}

#[derive(Clone, Debug, Default)]
struct Hidden {
    /// Whole values.
    values: Vec<Value>,
    /// Words inside text.
    words: BTreeSet<Text>,
}

/// Masks `args`, if there is anything to mask. `whole` is all that the call gave.
#[inline]
pub fn mask(args: &Object, whole: &Object, tool: Option<&Tool>, names: Names) -> Option<Masked> {
    let variables = Variables::in_args(whole);
    let (mut changed, mut hidden) = (Vec::new(), Vec::new());
    for (name, value) in args.iter() {
        let own = match tool {
            Some(tool) if names == Names::Rules => tool.args.get(name).unwrap_or(name),
            _ => name,
        };
        let listed = tool.map(|tool| Listed::of(tool, own)).unwrap_or_default();
        let mut walk = Walk { variables: &variables, hidden: Hidden::default() };
        if let Some(masked) = walk.value(value, own, &listed) {
            changed.push((name.clone(), masked));
            hidden.push((name.clone(), walk.hidden));
        }
    }
    (!changed.is_empty()).then(|| Masked { args: with(args, changed), hidden })
}

/// As [`mask`], where only the result matters.
pub fn masked<'a>(args: &'a Object, tool: Option<&Tool>, names: Names) -> Cow<'a, Object> {
    mask(args, args, tool, names).map_or(Cow::Borrowed(args), |masked| Cow::Owned(masked.args))
}

/// `message` with nothing that is masked in `args`, for the words of an error in the user's code.
pub fn scrubbed(message: &str, args: &Object, tool: &Tool) -> String {
    let hidden = mask(args, args, Some(tool), Names::Own).map(|masked| masked.hidden);
    let mut message = mask_text(message).into_owned();
    for (_, Hidden { values, words }) in hidden.iter().flatten() {
        let mut texts = words.clone();
        values.iter().for_each(|value| leaves(value, &mut texts));
        if texts.iter().any(|text| message.contains(text.as_str())) {
            message = "its error quotes a masked argument".into();
        }
    }
    message
}

/// Whether anything in `value` is masked.
pub fn holds_mask(value: &Value) -> bool {
    match value {
        Value::String(text) => text.contains(MASK),
        Value::Array(items) => items.iter().any(holds_mask),
        Value::Object(members) => members.values().any(holds_mask),
        _ => false,
    }
}

/// The name of a recipient or the like that holds a mask, where [`mask`] never writes one.
///
/// `args` are under the rules' names.
pub(crate) fn misplaced<'a>(args: &'a Object, tool: Option<&'a Tool>) -> Option<&'a str> {
    fn find<'a>(value: &'a Value, name: &'a str, listed: &Listed) -> Option<&'a str> {
        match value {
            Value::String(text) => {
                let is_one_name = is_target(name) && !text.contains([' ', '\n', ':', '=']);
                (is_one_name && text.contains(MASK) && listed.secret.is_empty()).then_some(name)
            }
            Value::Array(items) => items.iter().find_map(|item| find(item, name, listed)),
            Value::Object(members) => {
                members.iter().find_map(|(key, member)| find(member, key, &listed.inside(key)))
            }
            _ => None,
        }
    }
    args.iter().find_map(|(name, value)| {
        let own = tool.and_then(|tool| tool.args.get(name)).unwrap_or(name);
        find(value, own, &tool.map(|tool| Listed::of(tool, own)).unwrap_or_default())
    })
}

/// `args` with nothing left of each argument that holds a mask.
pub(crate) fn masked_whole(args: &Object) -> Object {
    let hidden = args.iter().filter(|(_, value)| holds_mask(value));
    with(args, hidden.map(|(name, _)| (name.clone(), MASK.into())).collect())
}

fn with(members: &Object, changed: Vec<(Text, Value)>) -> Object {
    members.iter().map(|(name, value)| (name.clone(), value.clone())).chain(changed).collect()
}

/// Adds the text of each string and number in `value`.
fn leaves(value: &Value, texts: &mut BTreeSet<Text>) {
    match value {
        Value::String(text) if !text.is_empty() => _ = texts.insert(text.clone()),
        Value::Number(number) => _ = texts.insert(number.to_string().into()),
        Value::Array(items) => items.iter().for_each(|item| leaves(item, texts)),
        Value::Object(members) => members.values().for_each(|member| leaves(member, texts)),
        _ => {}
    }
}

/// Goes through one argument. Each method gives None for a value that it leaves as it is.
struct Walk<'a> {
    variables: &'a Variables<'a>,
    hidden: Hidden,
}

impl Walk<'_> {
    fn value(&mut self, value: &Value, name: &str, listed: &Listed) -> Option<Value> {
        let is_empty =
            value.as_str() == Some("") || value.as_object().is_some_and(Object::is_empty);
        if value.is_missing() || is_empty || *value == Value::Opaque {
            return None;
        }
        // Text where fields were expected may be their JSON.
        let may_hold_fields = !listed.secret.is_empty() && value.as_str().is_some();
        if may_hold_fields || listed.secret.iter().any(Vec::is_empty) {
            return self.hide(value);
        }
        let sign = || sign_of(name).filter(|_| !listed.keep.iter().any(Vec::is_empty));
        match value {
            Value::String(text) => self.text(value, text, name, sign()),
            Value::Number(number) => {
                let sign = sign().filter(|sign| *sign != Sign::Likely)?;
                // A small number under such a name is a count, a length or a switch.
                let digits = number.to_string();
                (digits.len() >= 3 && is_whole_credential(sign, &digits))
                    .then(|| self.hide(value))?
            }
            Value::Array(items) => self.list(items, name, listed),
            Value::Object(members) => self.mapping(members, listed),
            Value::Null | Value::Bool(_) | Value::Opaque => None,
        }
    }

    fn hide(&mut self, value: &Value) -> Option<Value> {
        self.hidden.values.push(value.clone());
        Some(MASK.into())
    }

    fn text(&mut self, value: &Value, text: &str, name: &str, sign: Option<Sign>) -> Option<Value> {
        let Some(sign) = sign else {
            let spans = credential::find(text, self.variables);
            // A recipient may have named itself after a key, to go unread.
            let is_one_name = || !text.contains([' ', '\n', ':']) && is_target(name);
            return (!spans.is_empty() && !is_one_name()).then(|| self.hide_words(text, &spans));
        };
        if is_whole_credential(sign, text) && !self.variables.may_steer(name, text) {
            return self.hide(value);
        }
        // More than a credential is there, so only its first word can be one.
        let named = format!("{name}={text}");
        let spans = within(&credential::find(&named, self.variables), name.len() + 1..named.len());
        (!spans.is_empty()).then(|| self.hide_words(text, &spans))
    }

    fn hide_words(&mut self, text: &str, spans: &[Range<usize>]) -> Value {
        let words = spans.iter().filter_map(|span| text.get(span.clone()));
        self.hidden.words.extend(words.map(Text::from));
        credential::masked(text, spans).into()
    }

    fn list(&mut self, items: &[Value], name: &str, listed: &Listed) -> Option<Value> {
        let has_flag = items.iter().any(|item| item.as_str().is_some_and(|it| it.starts_with('-')));
        if has_flag
            && listed.secret.is_empty()
            && sign_of(name).is_none()
            && let Some(words) = items.iter().map(Value::as_str).collect::<Option<Vec<_>>>()
        {
            return self.command(&words);
        }
        let header = header_of(items).filter(|_| !is_target(name));
        let mut changed: Option<Vec<Value>> = None;
        for (at, item) in items.iter().enumerate() {
            let name = header.filter(|_| at == 1).unwrap_or(name);
            if let Some(masked) = self.value(item, name, listed) {
                *changed.get_or_insert_with(|| items.to_vec()).get_mut(at)? = masked;
            }
        }
        changed.map(Value::Array)
    }

    /// The words of a command, in which a flag and its value are two items.
    fn command(&mut self, words: &[&str]) -> Option<Value> {
        let spans = credential::find(&words.join(" "), self.variables);
        if spans.is_empty() {
            return None;
        }
        let (mut masked, mut start) = (Vec::new(), 0);
        for word in words {
            masked.push(self.hide_words(word, &within(&spans, start..start + word.len())));
            start += word.len() + 1;
        }
        Some(Value::Array(masked))
    }

    fn mapping(&mut self, members: &Object, listed: &Listed) -> Option<Value> {
        let mut changed = Vec::new();
        for (key, member) in members.iter() {
            // Headers and variables are often listed as `{name, value}`.
            let label = || members.get("name").or(members.get("key"))?.as_str();
            let name = (key == "value").then(label).flatten().filter(|it| sign_of(it).is_some());
            let masked = self.value(member, name.unwrap_or(key), &listed.inside(key));
            changed.extend(masked.map(|masked| (key.clone(), masked)));
        }
        (!changed.is_empty()).then(|| with(members, changed).into())
    }
}

/// The name in a pair such as `["Authorization", "Bearer …"]`. A list of columns may start with
/// `password`, so only a name that is spelled as a header's counts.
fn header_of(items: &[Value]) -> Option<&str> {
    let [Value::String(name), Value::String(_)] = items else { return None };
    let is_header = name.contains('-')
        || ["authorization", "cookie"].iter().any(|it| it.eq_ignore_ascii_case(name));
    (is_header && sign_of(name) == Some(Sign::Sure)).then_some(name)
}

/// Those of `spans`, which are in order, that lie in `part`, counted from its start.
fn within(spans: &[Range<usize>], part: Range<usize>) -> Vec<Range<usize>> {
    let later = spans.split_at(spans.partition_point(|span| span.start < part.start)).1;
    let inside = later.iter().take_while(|span| span.end <= part.end);
    inside.map(|span| span.start - part.start..span.end - part.start).collect()
}
