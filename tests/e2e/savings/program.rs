//! Seeded C programs with one call on each line, which a test can edit as the advice says.

use fastrand::Rng;

/// The lines of `main` begin after this many.
const HEAD_LINES: usize = 2;
const ROUNDS: usize = 3;
const TABLES: usize = 3;
const BLOCKS: usize = 16;

#[derive(Clone, Debug, PartialEq)]
pub enum Line {
    Allocate {
        block: usize,
        size: u64,
    },
    Free(usize),
    /// A launch, a copy or a fill.
    Call(String),
    Loop,
    EndOfLoop,
}

#[derive(Clone)]
pub struct Program(pub Vec<Line>);

impl Program {
    pub fn from_seed(seed: u32) -> Self {
        let mut writer = Writer { random: Rng::with_seed(seed.into()), ..Writer::default() };
        (0..TABLES + 2).for_each(|_| writer.allocate());
        for _ in 0..40 {
            match writer.random.u8(..20) {
                0..4 => writer.allocate(),
                4 => writer.free(),
                5..7 => writer.spike(),
                7 => writer.repeat(),
                8..11 => writer.hide(),
                _ => writer.use_some(),
            }
        }
        writer.lines.extend(writer.live.iter().map(|block| Line::Free(*block)));
        Self(writer.lines)
    }

    pub fn source(&self) -> String {
        let line = |line: &Line| match line {
            Line::Allocate { block, size } => format!("b[{block}] = ALLOC({size});\n"),
            Line::Free(block) => format!("FREE(b[{block}]);\n"),
            Line::Call(call) => format!("{call};\n"),
            Line::Loop => format!("REPEAT(round, {ROUNDS}) {{\n"),
            Line::EndOfLoop => "}\n".to_owned(),
        };
        let body: String = self.0.iter().map(line).collect();
        format!(
            "#include \"kernels.h\"\nPointer b[999]; Handle g[99]; int main(void) {{ load_kernels();\n{body}}}\n"
        )
    }

    /// Of the line with this number.
    pub fn index(number: u64) -> usize {
        number as usize - HEAD_LINES - 1
    }

    /// The ends of the loop that a line is in.
    pub fn loop_around(&self, index: usize) -> Option<(usize, usize)> {
        let start = self.0[..index].iter().rposition(|line| matches!(line, Line::Loop | Line::EndOfLoop))?;
        let length = self.0[start..].iter().position(|line| *line == Line::EndOfLoop)?;
        (self.0[start] == Line::Loop).then_some((start, start + length))
    }

    /// The block of each allocation, in the order in which they are made.
    pub fn allocations(&self) -> Vec<usize> {
        let stretches = self.0.split(|line| matches!(line, Line::Loop | Line::EndOfLoop));
        let lines = stretches
            .zip([1, ROUNDS].into_iter().cycle())
            .flat_map(|(lines, rounds)| std::iter::repeat_n(lines, rounds).flatten());
        lines
            .filter_map(|line| if let Line::Allocate { block, .. } = line { Some(*block) } else { None })
            .collect()
    }
}

#[derive(Default)]
struct Writer {
    random: Rng,
    lines: Vec<Line>,
    blocks: usize,
    live: Vec<usize>,
    /// A table or a graph leads to them, so they stay until the end.
    reachable: Vec<usize>,
    graphs: usize,
}

impl Writer {
    fn allocate(&mut self) {
        if self.live.len() < BLOCKS {
            let size = if self.blocks < TABLES { 256 } else { self.random.u64(1..64) << 20 };
            let block = self.new_block(size);
            self.live.push(block);
        }
    }

    fn new_block(&mut self, size: u64) -> usize {
        self.lines.push(Line::Allocate { block: self.blocks, size });
        self.blocks += 1;
        self.blocks - 1
    }

    fn free(&mut self) {
        let block = self.data_block();
        if !self.reachable.contains(&block) && self.live.len() > TABLES + 1 {
            self.live.retain(|live| *live != block);
            self.lines.push(Line::Free(block));
        }
    }

    fn spike(&mut self) {
        let size = self.random.u64(100..400) << 20;
        let (block, other) = (self.new_block(size), self.data_block());
        self.lines.extend([Line::Call(format!("USE(b[{block}], b[{other}])")), Line::Free(block)]);
    }

    fn repeat(&mut self) {
        self.lines.push(Line::Loop);
        for _ in 0..self.random.u8(1..5) {
            if self.random.u8(..3) == 0 { self.spike() } else { self.use_some() }
        }
        self.lines.push(Line::EndOfLoop);
    }

    fn use_some(&mut self) {
        let ([a, b], table) =
            ([self.data_block(), self.data_block()].map(|block| self.inside(block)), self.table());
        let call = match self.random.u8(..11) {
            0 => format!("USE({a}, {b})"),
            1 => format!("USE_IN_STRUCT({a}, {b})"),
            2 => format!("USE_IN_BUFFER({a}, {b})"),
            3 => format!("COPY({a}, {b})"),
            4 => format!("FILL({a})"),
            5 => format!("DOWNLOAD({a})"),
            6 | 7 => format!("USE({table}, 0)"),
            8 if self.graphs > 0 => format!("REPLAY(g[{}])", self.random.usize(..self.graphs)),
            _ => format!("USE(0, {a})"),
        };
        self.lines.push(Line::Call(call));
    }

    fn hide(&mut self) {
        let block = self.data_block();
        let (inside, table, other_table) = (self.inside(block), self.table(), self.table());
        self.reachable.push(block);
        let call = match self.random.u8(..16) {
            0..4 => format!("UPLOAD({table}, {inside}, 0)"),
            4..6 => format!("UPLOAD({table}, {other_table}, {inside})"),
            6..8 => format!("COPY({table}, {other_table})"),
            8..11 => format!("USE_ON(side_stream, {inside}, 0)"),
            11 => format!("USE_UNKNOWN({table}, 0)"),
            _ => {
                self.graphs += 1;
                let second = if self.random.bool() { &table } else { "0" };
                format!("g[{}] = CAPTURE({inside}, {second})", self.graphs - 1)
            }
        };
        self.lines.push(Line::Call(call));
    }

    fn data_block(&mut self) -> usize {
        self.live[self.random.usize(TABLES..self.live.len())]
    }

    fn table(&mut self) -> String {
        format!("b[{}]", self.random.usize(..TABLES))
    }

    fn inside(&mut self, block: usize) -> String {
        format!("b[{block}] + {}", if self.random.bool() { 0 } else { self.random.u32(..1_000_000) })
    }
}
