//! Writes indented XML, and notes where each placeholder falls.

use gridcoop_model::placeholder;

pub(super) struct Writer {
    pub(super) text: String,
    /// Each open element's name, and the names of its children so far.
    open: Vec<(&'static str, Vec<&'static str>)>,
    /// What is written for each placeholder. None is empty.
    stand_ins: Vec<String>,
    /// For each placeholder, the XPaths of the text that stands for it.
    pub(super) matches: Vec<Vec<String>>,
}

pub(super) fn escape(text: &str) -> String {
    let escaped = |c: char| match c {
        '&' => "&amp;".into(),
        '<' => "&lt;".into(),
        '>' => "&gt;".into(),
        '"' => "&quot;".into(),
        '\t' | '\n' | '\r' => format!("&#{};", u32::from(c)),
        _ => c.to_string(),
    };
    text.chars().map(escaped).collect()
}

impl Writer {
    pub(super) fn new(defaults: &[String]) -> Self {
        let stand_in = |default: &String| if default.is_empty() { "_".into() } else { default.clone() };
        Self {
            text: "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n".into(),
            open: Vec::new(),
            stand_ins: defaults.iter().map(stand_in).collect(),
            matches: vec![Vec::new(); defaults.len()],
        }
    }

    fn start(&mut self, name: &'static str) {
        self.text += &"  ".repeat(self.open.len());
        if let Some((_, children)) = self.open.last_mut() {
            children.push(name);
        }
    }

    /// `attributes` starts with a space, and is already escaped.
    pub(super) fn element(&mut self, name: &'static str, attributes: &str, content: impl FnOnce(&mut Self)) {
        self.start(name);
        self.text += &format!("<{name}{attributes}>\n");
        self.open.push((name, Vec::new()));
        content(self);
        self.open.pop();
        self.text += &format!("{}</{name}>\n", "  ".repeat(self.open.len()));
    }

    pub(super) fn empty(&mut self, name: &'static str, attributes: &str) {
        self.start(name);
        self.text += &format!("<{name}{attributes}/>\n");
    }

    pub(super) fn leaf(&mut self, name: &'static str, attributes: &str, text: &str) {
        self.start(name);
        let (mut written, mut rest) = (String::new(), text);
        while let Some((at, number)) =
            (0..self.matches.len()).filter_map(|n| Some((rest.find(&placeholder(n))?, n))).min()
        {
            written += &rest[..at];
            let (start, length) = (written.chars().count() + 1, self.stand_ins[number].chars().count());
            let selector = format!("substring({}, {start}, {length})", self.path());
            self.matches[number].push(selector);
            written += &self.stand_ins[number];
            rest = &rest[at + placeholder(number).len()..];
        }
        written += rest;
        let space = if written.trim() == written { "" } else { " xml:space=\"preserve\"" };
        self.text += &format!("<{name}{attributes}{space}>{}</{name}>\n", escape(&written));
    }

    /// Of the element that was started last.
    fn path(&self) -> String {
        let steps = self.open.iter().filter_map(|(_, children)| {
            let name = children.last()?;
            Some(format!("/{name}[{}]", children.iter().filter(|child| *child == name).count()))
        });
        steps.fold("/jsdl:JobDefinition".into(), |path, step| path + &step)
    }
}
