//! The kinds of question that escrow asks on a terminal.

use crate::base::progress::note;
use crate::base::text;
use anyhow::Result;
use dialoguer::{Input, MultiSelect, Select};

/// One line of a list in which the user ticks any number.
pub struct Checkbox<'a> {
    pub text: &'a str,
    pub starts_ticked: bool,
}

/// Asks for a line until `parse` accepts it.
pub fn line<T, E: ToString>(prompt: &str, parse: impl Fn(&str) -> Result<T, E>) -> Result<T> {
    loop {
        let typed: String = Input::new().with_prompt(prompt).interact_text()?;
        match parse(&typed) {
            Ok(value) => return Ok(value),
            Err(error) => note(&error.to_string()),
        }
    }
}

/// The offers that the user leaves ticked, and one that they type if they ask to or tick none.
pub fn several<T, E: ToString>(
    prompt: &str,
    offers: &[Checkbox],
    parse: impl Fn(&str) -> Result<T, E>,
) -> Result<Vec<T>> {
    let mut values = Vec::new();
    let mut needs_typed_value = false;
    for index in ticked(prompt, offers)? {
        match offers.get(index).map(|offer| parse(offer.text)) {
            Some(Ok(value)) => values.push(value),
            Some(Err(_)) | None => needs_typed_value = true,
        }
    }
    if needs_typed_value || values.is_empty() {
        values.push(line(prompt, parse)?);
    }
    Ok(values)
}

/// The indexes that the user ticks. The one past the offers stands for "something else".
fn ticked(prompt: &str, offers: &[Checkbox]) -> Result<Vec<usize>> {
    if offers.is_empty() {
        return Ok(Vec::new());
    }
    let mut items: Vec<_> = offers
        .iter()
        .map(|offer| (text::line(offer.text), offer.starts_ticked))
        .collect();
    items.push(("something else".to_owned(), false));
    let list = MultiSelect::new()
        .with_prompt(format!("{prompt} (space ticks, enter goes on)"))
        .items_checked(items);
    Ok(list.interact()?)
}

/// Shows a menu of labelled choices. `None` if the user leaves it.
pub fn what_now<T: Copy>(menu: &[(&str, T)]) -> Result<Option<T>> {
    let index = Select::new()
        .with_prompt("What now?")
        .items(menu.iter().map(|(label, _)| label))
        .default(0)
        .interact_opt()?;
    Ok(index.map(|index| menu[index].1))
}
