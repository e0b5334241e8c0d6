//! The shell language of RUN lines, as lit's own shell reads it.

#[derive(Clone, Debug, PartialEq)]
pub enum Redirect {
    Input(String),
    /// Descriptor 1 or 2 into a file.
    Output {
        fd: usize,
        file: String,
        append: bool,
    },
    /// `2>&1`, or the reverse.
    Copy {
        fd: usize,
        from: usize,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Expect {
    #[default]
    Success,
    /// `not`
    Failure,
    /// `not --crash`
    Crash,
    /// Its pipeline is followed by `;`, so its status doesn't count.
    Anything,
}

/// One program of a pipeline. Its words still hold the substitutions that are paths, such as `%s`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stage {
    pub words: Vec<String>,
    pub redirects: Vec<Redirect>,
    pub expect: Expect,
    pub env: Vec<(String, String)>,
}

/// Where a stage's output goes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Destination<'a> {
    /// To the next stage.
    Pipe,
    Console,
    File(&'a str, bool),
}

impl Stage {
    /// The program's name, without its folder.
    pub fn program(&self) -> &str {
        self.words[0].rsplit('/').next().unwrap_or_default()
    }

    pub fn input(&self) -> Option<&str> {
        self.redirects
            .iter()
            .rev()
            .find_map(|redirect| if let Redirect::Input(file) = redirect { Some(file.as_str()) } else { None })
    }

    /// Those of standard output and standard error.
    pub fn destinations(&self) -> [Destination<'_>; 2] {
        let mut both = [Destination::Pipe, Destination::Console];
        for redirect in &self.redirects {
            match redirect {
                Redirect::Output { fd, file, append } => both[fd - 1] = Destination::File(file, *append),
                Redirect::Copy { fd, from } => both[fd - 1] = both[from - 1],
                Redirect::Input(_) => {}
            }
        }
        both
    }

    /// Takes `not` and `env` off the front.
    fn unwrap(mut self) -> Result<Self, String> {
        let mut in_env = false;
        for (at, word) in self.words.iter().enumerate() {
            match (word.as_str(), word.split_once('=')) {
                (word, _) if word.starts_with('(') => return Err("lit's shell has no subshells".into()),
                ("not", _) => {
                    self.expect = if self.expect == Expect::Success { Expect::Failure } else { Expect::Success }
                }
                ("--crash", _) if self.expect == Expect::Failure => self.expect = Expect::Crash,
                ("env", _) if self.words.get(at + 1).is_some_and(|next| !next.starts_with('-')) => in_env = true,
                (_, Some((name, value))) if in_env => self.env.push((name.into(), value.into())),
                _ => return Ok(Self { words: self.words.split_off(at), ..self }),
            }
        }
        Err("a command is missing".into())
    }
}

impl std::fmt::Display for Stage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let lead = ["", "not ", "not --crash ", ""][self.expect as usize];
        write!(f, "{lead}{}", self.words.join(" "))?;
        self.redirects.iter().try_for_each(|redirect| match redirect {
            Redirect::Input(file) => write!(f, " < {file}"),
            Redirect::Output { fd, file, append } => {
                write!(f, " {}{} {file}", if *fd == 2 { "2" } else { "" }, if *append { ">>" } else { ">" })
            }
            Redirect::Copy { fd, from } => write!(f, " {fd}>&{from}"),
        })
    }
}

/// What comes after a pipeline.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Then {
    /// `&&`, or the end of the line: it must succeed.
    And,
    /// `||`: the next one runs only if it fails.
    Or,
    /// `;`: its status doesn't count.
    Regardless,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Pipeline {
    pub stages: Vec<Stage>,
    pub then: Then,
}

#[derive(Debug, PartialEq)]
enum Token {
    Word(String),
    Operator(&'static str),
}

const OPERATORS: [&str; 16] =
    ["2>&1", "1>&2", ">&2", "2>>", "1>>", "2>", "1>", "&&", "||", ">>", ">&", "&>", "|", ";", "<", ">"];

fn tokens(mut rest: &str) -> Result<Vec<Token>, String> {
    let mut tokens = Vec::new();
    loop {
        rest = rest.trim_start();
        if rest.is_empty() {
            return Ok(tokens);
        }
        if let Some(operator) = OPERATORS.iter().find(|operator| rest.starts_with(**operator)) {
            tokens.push(Token::Operator(operator));
            rest = &rest[operator.len()..];
            continue;
        }
        let (mut word, mut quote, mut chars) = (String::new(), None, rest.char_indices().peekable());
        while let Some((_, c)) = chars.next_if(|&(_, c)| quote.is_some() || !c.is_whitespace() && !"|&;<>".contains(c))
        {
            match (c, quote) {
                ('\'' | '"', None) => quote = Some(c),
                (_, Some(open)) if c == open => quote = None,
                ('\\', None) => word.extend(chars.next().map(|(_, escaped)| escaped)),
                ('\\', Some('"')) => {
                    word.push(chars.next_if(|(_, next)| "\"\\".contains(*next)).map_or(c, |(_, escaped)| escaped))
                }
                _ => word.push(c),
            }
        }
        match chars.peek().map_or(rest.len(), |(at, _)| *at) {
            _ if quote.is_some() => return Err("a quote is never closed".into()),
            0 => return Err("lit's shell has no `&`".into()),
            end => rest = &rest[end..],
        }
        tokens.push(Token::Word(word));
    }
}

pub fn parse(line: &str) -> Result<Vec<Pipeline>, String> {
    let (mut pipelines, mut stages, mut stage) = (Vec::new(), Vec::new(), Stage::default());
    let mut tokens = tokens(line)?.into_iter().chain([Token::Operator("&&")]).peekable();
    while let Some(token) = tokens.next() {
        let operator = match token {
            Token::Word(word) => {
                stage.words.push(word);
                continue;
            }
            Token::Operator(operator) => operator,
        };
        let mut file = || {
            if let Some(Token::Word(file)) = tokens.next() {
                Ok(file)
            } else {
                Err(format!("`{operator}` needs a file"))
            }
        };
        match operator {
            "<" => stage.redirects.push(Redirect::Input(file()?)),
            "2>&1" => stage.redirects.push(Redirect::Copy { fd: 2, from: 1 }),
            "1>&2" | ">&2" => stage.redirects.push(Redirect::Copy { fd: 1, from: 2 }),
            ">&" | "&>" => stage
                .redirects
                .extend([Redirect::Output { fd: 1, file: file()?, append: false }, Redirect::Copy { fd: 2, from: 1 }]),
            "|" => stages.push(std::mem::take(&mut stage).unwrap()?),
            "&&" if stage == Stage::default() && stages.is_empty() => {}
            "&&" | "||" | ";" => {
                stages.push(std::mem::take(&mut stage).unwrap()?);
                let then = [("||", Then::Or), (";", Then::Regardless)]
                    .iter()
                    .find(|(sign, _)| *sign == operator)
                    .map_or(Then::And, |(_, then)| *then);
                if then == Then::Regardless && tokens.peek() != Some(&Token::Operator("&&")) {
                    stages.iter_mut().for_each(|stage| stage.expect = Expect::Anything);
                }
                pipelines.push(Pipeline { stages: std::mem::take(&mut stages), then });
            }
            _ => stage.redirects.push(Redirect::Output {
                fd: 1 + usize::from(operator.starts_with('2')),
                file: file()?,
                append: operator.ends_with(">>"),
            }),
        }
    }
    pipelines.last_mut().into_iter().for_each(|last| last.then = Then::And);
    Ok(pipelines)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn operators_need_no_blanks_and_quotes_hide_them() {
        let parsed = parse(r#"not llvm-mc 2>&1 <%s|sed 's/|/\n/' "a\"b\c">%t||env A=1 true"#).unwrap();
        let shown: Vec<Vec<String>> =
            parsed.iter().map(|pipeline| pipeline.stages.iter().map(Stage::to_string).collect()).collect();
        assert_eq!(shown, [vec!["not llvm-mc 2>&1 < %s", r#"sed s/|/\n/ a"b\c > %t"#], vec!["true"]]);
        assert_eq!((parsed[0].then, &parsed[1].stages[0].env[..]), (Then::Or, &[("A".into(), "1".into())][..]));
    }

    #[test]
    fn redirections_apply_in_order() {
        assert_eq!(
            parse("a 2>&1 >/dev/null").unwrap()[0].stages[0].destinations(),
            [Destination::File("/dev/null", false), Destination::Pipe]
        );
        for wrong in ["a | | b", "a 'b", "a >", "a & b"] {
            assert!(parse(wrong).is_err(), "{wrong}");
        }
    }
}
