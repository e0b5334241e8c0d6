//! Following a recursive `make check` through its folders, by names that are the same on every machine.

const MAX_DEPTH: usize = 100;

#[derive(Default)]
pub struct Folders<'a> {
    /// For each `make` that is running, the subfolder that it was started in, if any.
    entered: Vec<Option<&'a str>>,
    /// The subfolder that was announced last. `make -s` never says that it enters or leaves it.
    announced: Option<&'a str>,
}

impl<'a> Folders<'a> {
    pub fn follow(&mut self, line: &'a str) {
        if let Some(folder) = line.strip_prefix("Making check in ") {
            self.announced = Some(folder.trim());
        } else if line.contains(": Entering directory ") && self.entered.len() < MAX_DEPTH {
            self.entered.push(self.announced.take());
        } else if line.contains(": Leaving directory ") {
            self.entered.pop();
            self.announced = None;
        }
    }

    /// A summary ends the tests of a folder.
    pub fn end_tests(&mut self) {
        self.announced = None;
    }

    /// The current folder below the one in which `make` started, with `file` behind it if there is one.
    pub fn path(&self, file: Option<&str>) -> String {
        let parts = self.entered.iter().copied().chain([self.announced, file]).flatten();
        parts.filter(|part| *part != ".").collect::<Vec<_>>().join("/")
    }
}
