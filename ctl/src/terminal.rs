//! All that is printed. Text from the cluster passes through [`safe`], so it cannot move the cursor or forge a line.

use std::io::{self, Write};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use console::{Style, Term};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle, TermLike};
use tabwriter::TabWriter;

const BAR_WIDTH: u16 = 16;

#[derive(Debug, thiserror::Error)]
#[error("cannot write the output")]
pub struct OutputError(#[from] io::Error);

/// One line of plain text. Line breaks and tabs become spaces, and other control characters a replacement mark.
pub fn safe(text: &str) -> String {
    let replace = |c: char| match c {
        '\n' | '\t' | '\u{2028}' | '\u{2029}' => ' ',
        c if drives_terminal(c) => char::REPLACEMENT_CHARACTER,
        c => c,
    };
    text.chars().map(replace).collect()
}

/// Control characters, and the marks that reorder the text around them.
fn drives_terminal(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Writes to standard output as it is. The caller has made each part of it safe.
pub fn print(text: &str) -> Result<(), OutputError> {
    let mut out = io::stdout().lock();
    out.write_all(text.as_bytes())?;
    Ok(out.flush()?)
}

/// One safe line on standard output.
pub fn say(line: &str) -> Result<(), OutputError> {
    print(&format!("{}\n", safe(line)))
}

/// One safe line on standard error.
pub fn note(line: &str) {
    // With the terminal gone there is nobody left to tell.
    writeln!(io::stderr(), "{}", safe(line)).ok();
}

pub fn print_json(value: &serde_json::Value) -> Result<(), OutputError> {
    print(&json_text(value))
}

/// JSON escapes only the first 32 control characters, and a terminal obeys others too.
fn json_text(value: &serde_json::Value) -> String {
    let escape = |c: char| if c != '\n' && drives_terminal(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
    format!("{value:#}\n").chars().map(escape).collect()
}

/// Whether a stream gets colour, bars and lines that are redrawn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Look {
    Plain,
    Rich,
}

impl Look {
    pub fn of(stream: &Term) -> Self {
        let is_unwanted = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        let is_capable = std::env::var_os("TERM").is_some_and(|name| name != "dumb");
        if stream.is_term() && is_capable && !is_unwanted { Self::Rich } else { Self::Plain }
    }

    /// The text made safe, and in that style if there is colour.
    pub fn paint(self, text: &str, style: &Style) -> String {
        style.clone().force_styling(self == Self::Rich).apply_to(safe(text)).to_string()
    }

    /// A bar that shows `done` of `whole`; empty where there are no bars.
    pub fn bar(self, done: Duration, whole: Duration) -> String {
        if self == Self::Plain {
            return String::new();
        }
        let (cell, style) = (Cell::default(), ProgressStyle::with_template("{wide_bar:.cyan}"));
        let target = ProgressDrawTarget::term_like(Box::new(cell.clone()));
        let bar = ProgressBar::with_draw_target(Some(whole.as_secs().max(1)), target);
        bar.with_style(style.expect("the template is valid").progress_chars("█░"))
            .with_position(done.as_secs())
            .abandon();
        cell.0.lock().expect("nothing panics with it held").clone()
    }
}

/// A terminal as wide as a bar, which keeps the last bar that was drawn on it, for a table's cell.
#[derive(Clone, Debug, Default)]
struct Cell(Arc<Mutex<String>>);

impl TermLike for Cell {
    fn width(&self) -> u16 {
        BAR_WIDTH
    }

    fn write_str(&self, text: &str) -> io::Result<()> {
        if !text.trim().is_empty() {
            text.clone_into(&mut self.0.lock().expect("nothing panics with it held"));
        }
        Ok(())
    }

    fn write_line(&self, text: &str) -> io::Result<()> {
        self.write_str(text)
    }

    fn move_cursor_up(&self, _: usize) -> io::Result<()> {
        Ok(())
    }

    fn move_cursor_down(&self, _: usize) -> io::Result<()> {
        Ok(())
    }

    fn move_cursor_right(&self, _: usize) -> io::Result<()> {
        Ok(())
    }

    fn move_cursor_left(&self, _: usize) -> io::Result<()> {
        Ok(())
    }

    fn clear_line(&self) -> io::Result<()> {
        Ok(())
    }

    fn flush(&self) -> io::Result<()> {
        Ok(())
    }
}

/// Lines up cells, which are safe already, as kubectl does.
pub fn table(rows: &[Vec<String>]) -> String {
    let mut writer = TabWriter::new(Vec::new()).padding(3).ansi(true);
    for row in rows {
        writeln!(writer, "{}", row.join("\t")).expect("it writes to memory");
    }
    let text = writer.into_inner().expect("it writes to memory");
    String::from_utf8_lossy(&text).lines().flat_map(|line| [line.trim_end(), "\n"]).collect()
}

/// Lines that are redrawn in place. What does not fit on the screen is left out.
pub struct Screen(ProgressBar);

impl Screen {
    pub fn new(stream: Term) -> Self {
        let lines = ProgressBar::with_draw_target(None, ProgressDrawTarget::term_like(Box::new(stream)));
        Self(lines.with_style(ProgressStyle::with_template("{msg}").expect("the template is valid")))
    }

    /// `text` is safe already.
    pub fn show(&self, text: String) {
        self.0.set_message(text);
    }

    /// Leaves the lines as they are, where dropping it would erase them.
    pub fn keep(self) {
        self.0.abandon();
    }
}

/// Tells on standard error what a command is waiting for: in one line that is redrawn, or in a new line for each change.
pub struct Progress {
    screen: Option<Screen>,
    last: String,
}

impl Progress {
    pub fn new() -> Self {
        let screen = (Look::of(&Term::stderr()) == Look::Rich).then(|| Screen::new(Term::buffered_stderr()));
        Self { screen, last: String::new() }
    }

    /// `timer` is how much of a known time has passed, and that whole time.
    pub fn show(&mut self, text: &str, timer: Option<(Duration, Duration)>) {
        match (&self.screen, timer) {
            (Some(screen), Some((done, whole))) => {
                let left = seconds(whole.saturating_sub(done));
                screen.show(format!("{} {left} {}", Look::Rich.bar(done, whole), safe(text)));
            }
            (Some(screen), None) => screen.show(safe(text)),
            (None, _) if text != self.last => note(text),
            (None, _) => {}
        }
        text.clone_into(&mut self.last);
    }

    /// Erases the line, so that something else can be printed.
    pub fn clear(&mut self) {
        if let Some(screen) = &self.screen {
            screen.show(String::new());
        }
        self.last.clear();
    }
}

/// Rounded up to whole seconds, such as `9m57s`.
pub fn seconds(duration: Duration) -> String {
    let whole = duration.as_secs() + u64::from(duration.subsec_nanos() > 0);
    drainwell_protocol::duration::format(Duration::from_secs(whole))
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str = "a\u{1b}[2J\r\n\tb\u{9b}1A\u{7}\u{7f}\u{202e}é";

    #[test]
    fn text_cannot_move_the_cursor_or_start_a_line_or_a_cell() {
        assert_eq!(safe(HOSTILE), "a�[2J�  b�1A���é");
    }

    #[test]
    fn json_holds_the_same_text_and_no_control_character() {
        let value = serde_json::json!({"message": HOSTILE});
        let text = json_text(&value);
        assert!(text.chars().all(|c| c == '\n' || !drives_terminal(c)), "{text:?}");
        assert_eq!(serde_json::from_str::<serde_json::Value>(&text).unwrap(), value);
    }

    #[test]
    fn a_bar_is_filled_by_its_share_and_only_on_a_terminal() {
        let bar = |look: Look, done| {
            console::strip_ansi_codes(&look.bar(Duration::from_secs(done), Duration::from_secs(60))).into_owned()
        };
        assert_eq!(bar(Look::Rich, 15), "████░░░░░░░░░░░░");
        assert_eq!(bar(Look::Rich, 90), "████████████████");
        assert_eq!(bar(Look::Plain, 15), "");
    }
}
