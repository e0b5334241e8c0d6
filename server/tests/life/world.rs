//! A toy project, with the truth about every commit, its config and the machine that runs it.

use std::collections::BTreeMap;

/// Each has one case. The last two are in no corpus at first.
pub const OPCODES: usize = 8;

/// An opcode's answer. 0 is right, and each break gives a number that no other has.
pub type Answer = u16;
const FROM_MACHINE: Answer = 0xfff0;
const FROM_FLAKE: Answer = 0xfff1;
pub const FROM_FLAG: Answer = 0xfff3;
pub const MISTYPED: Answer = 0xfff2;

pub fn bytes(opcode: usize, answer: Answer) -> String {
    format!("{opcode:02x}{answer:04x}")
}

/// What each row expects.
pub type Rows = BTreeMap<usize, Option<Answer>>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CorpusKind {
    Outside,
    InTree,
    /// Outside the repository, with no expected answers.
    InputsAlone,
}

#[derive(Clone, Debug)]
pub struct Tree {
    pub answers: [Answer; OPCODES],
    pub compiles: bool,
    pub uses_cmake: bool,
    pub rows: Rows,
}

pub struct Node {
    pub parents: Vec<usize>,
    pub tree: Tree,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Typo {
    Build,
    /// The tool starts, and rejects everything.
    Command,
    /// The tool gives the wrong bytes for every opcode but the first two.
    Flag,
}

/// The numbers count edits that change no answer.
#[derive(Clone, Debug, Default)]
pub struct Config {
    pub name: u32,
    pub timeout: u32,
    pub label: bool,
    pub flags: u32,
    pub environment: u32,
    pub uses_cmake: bool,
    pub typo: Option<Typo>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mishap {
    /// One run gives an opcode a wrong answer.
    Flake(usize),
    /// Every case of one run times out.
    Stall,
    CouldNotRun,
}

pub struct World {
    pub kind: CorpusKind,
    /// Parents come first.
    pub nodes: Vec<Node>,
    /// The heads of `main` and, once it is made, `dev`.
    pub heads: Vec<usize>,
    /// The commits that have a tag, which is `v` and the commit's number.
    pub tags: Vec<usize>,
    /// An outside corpus.
    pub rows: Rows,
    pub config: Config,
    /// The opcode that the machine's toolchain breaks at every commit.
    pub miscompiled: Option<usize>,
    /// It befalls the next run of a whole suite.
    pub mishap: Option<Mishap>,
    breaks: Answer,
}

/// The head when a life begins. No force-push goes further back.
pub const START: usize = 1;

pub const BRANCHES: [&str; 2] = ["main", "dev"];

impl World {
    pub fn new(kind: CorpusKind) -> Self {
        let expected = Some(0).filter(|_| kind != CorpusKind::InputsAlone);
        let rows: Rows = (0..OPCODES - 2).map(|opcode| (opcode, expected)).collect();
        let tree = Tree { answers: [0; OPCODES], compiles: true, uses_cmake: false, rows: rows.clone() };
        let node = |at: usize| Node { parents: Vec::from_iter(at.checked_sub(1)), tree: tree.clone() };
        let nodes = (0..=START).map(node).collect();
        Self {
            kind,
            nodes,
            heads: vec![START],
            tags: Vec::new(),
            rows,
            config: Config::default(),
            miscompiled: None,
            mishap: None,
            breaks: 0,
        }
    }

    pub fn tree(&self, commit: usize) -> &Tree {
        &self.nodes[commit].tree
    }

    pub fn new_answer(&mut self) -> Answer {
        self.breaks += 1;
        self.breaks
    }

    /// Adds a commit whose tree is its first parent's, changed.
    pub fn commit(&mut self, parents: &[usize], change: impl FnOnce(&mut Tree)) -> usize {
        let mut tree = self.tree(parents[0]).clone();
        change(&mut tree);
        self.nodes.push(Node { parents: parents.to_vec(), tree });
        self.nodes.len() - 1
    }

    /// The commit and its first parents.
    pub fn line(&self, commit: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(commit), |&commit| self.nodes[commit].parents.first().copied())
    }

    /// Whether a commit is another, or descends from it.
    pub fn holds(&self, head: usize, commit: usize) -> bool {
        head == commit || head > commit && self.nodes[head].parents.iter().any(|&parent| self.holds(parent, commit))
    }

    pub fn rows_at(&self, commit: usize) -> &Rows {
        if self.kind == CorpusKind::InTree { &self.tree(commit).rows } else { &self.rows }
    }

    /// Whether a commit gives its true answers under today's config.
    pub fn runs_today(&self, commit: usize) -> bool {
        let tree = self.tree(commit);
        tree.compiles && tree.uses_cmake == self.config.uses_cmake && self.config.typo.is_none()
    }

    /// Whether the commit gave an opcode an answer that none of its parents has.
    pub fn changes(&self, commit: usize, opcode: usize) -> bool {
        let Node { parents, tree } = &self.nodes[commit];
        parents.iter().all(|&parent| self.tree(parent).answers[opcode] != tree.answers[opcode])
    }

    /// What the tool gives on this machine, now.
    pub fn observed(&self, commit: usize, opcode: usize, mishap: Option<Mishap>) -> Answer {
        match () {
            () if mishap == Some(Mishap::Flake(opcode)) => FROM_FLAKE,
            () if self.miscompiled == Some(opcode) => FROM_MACHINE,
            () => self.tree(commit).answers[opcode],
        }
    }

    pub fn toml(&self, project: &str) -> String {
        let Config { name, timeout, label, flags, uses_cmake, typo, .. } = self.config;
        let spelt = |own| if typo == Some(own) { " typo" } else { "" };
        let build = format!("{} -j{flags}{}", if uses_cmake { "cmake" } else { "make" }, spelt(Typo::Build));
        let corpus = if self.kind == CorpusKind::InTree { "tree" } else { "dir" };
        format!(
            "[[project]]\nname = '{project}'\nrepo = 'repo'\nbuild = '{build}'\nbackfill = 4\nexplain = false\n[[project.suite]]\n\
             name = 'suite{name}'\nkind = 'encode'\nformat = 'table'\ncorpus.{corpus} = 'corpus'\ndriver = 'lines'\n\
             command = './asm{}{}'\ntimeout = '{}s'\nlabels = {:?}\n",
            spelt(Typo::Command),
            if typo == Some(Typo::Flag) { " --wrong" } else { "" },
            timeout + 1,
            Vec::from_iter(label.then_some("big"))
        )
    }

    pub fn table(&self) -> String {
        let row = |(&opcode, expected): (&usize, &Option<Answer>)| {
            format!("op{opcode}\t{}\n", expected.map(|answer| bytes(opcode, answer)).unwrap_or_default())
        };
        "asm\tbytes\n".to_owned() + &self.rows.iter().map(row).collect::<String>()
    }
}

pub fn sha(commit: usize) -> String {
    format!("{commit:06}{}", "a".repeat(34))
}

/// The commit that an id names.
pub fn number(sha: &str) -> usize {
    sha[..6].parse().unwrap()
}
