//! Turns named lines into stacks and symbols.

use vramtrace_format::{Frame, Location, Module, ModuleId, NamedAddress, Names, Stack, StackId};

/// A line of the imagined program. Its name is its function and its source text too.
pub type Line = &'static str;

const PROGRAM: ModuleId = ModuleId(1);

#[derive(Default)]
pub struct Stacks {
    /// The calls that are under way, outermost first.
    pub callers: Vec<Line>,
    /// A line's number is its position here, from one.
    lines: Vec<Line>,
    /// Likewise for a stack's ID. Each is a line, and its callers.
    known: Vec<(Line, Vec<Line>)>,
}

impl Stacks {
    pub fn at(&mut self, line: Line) -> StackId {
        let found = self.known.iter().position(|known| known.0 == line && known.1 == self.callers);
        let position = found.unwrap_or_else(|| {
            for line in self.callers.iter().chain([&line]) {
                if !self.lines.contains(line) {
                    self.lines.push(line);
                }
            }
            self.known.push((line, self.callers.clone()));
            self.known.len() - 1
        });
        StackId(position as u32 + 1)
    }

    pub fn module() -> Module {
        Module { id: PROGRAM, path: "/app/server".to_owned(), identity: None, is_program: true }
    }

    pub fn definitions(&self) -> Vec<Stack> {
        let stack = |((line, callers), id): (&(Line, Vec<Line>), u32)| Stack {
            id: StackId(id),
            frames: [line].into_iter().chain(callers.iter().rev()).map(|line| self.frame(line)).collect(),
            truncated: false,
            caller: None,
            parts: None,
        };
        self.known.iter().zip(1..).map(stack).collect()
    }

    pub fn names(&self) -> Names {
        let named = |(line, number): (&Line, u32)| NamedAddress {
            frame: self.frame(line),
            locations: vec![Location {
                function: Some(line.to_string()),
                path: Some("/app/server.c".to_owned()),
                line: Some(number),
                source: Some(line.to_string()),
                ..Location::default()
            }],
        };
        Names { addresses: self.lines.iter().zip(1..).map(named).collect() }
    }

    fn frame(&self, line: Line) -> Frame {
        let position = self.lines.iter().position(|known| *known == line).unwrap();
        Frame { module: PROGRAM, offset: position as u64 }
    }
}
