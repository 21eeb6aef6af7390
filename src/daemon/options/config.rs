//! The configuration file. Each key becomes an argument, so one set of checks serves both.

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Command};
use seeker_engine::Rules;
use toml::de::{DeTable, DeValue};

use super::rules;
use super::source::{Source, option_name, scalar, unknown};
use super::usage::UsageError;

const MAX_BYTES: u64 = 4 << 20;
const BUDGETS: &str = "budgets";
/// The options that only the command line can give.
const NOT_KEYS: [&str; 4] = ["config", "check", "help", "version"];

#[derive(Debug, Default)]
pub(super) struct Config {
    /// The file's options, less those that the command line overrules.
    pub arguments: Vec<String>,
    pub rules: Rules,
    pub warnings: Vec<String>,
}

impl Config {
    pub fn read(path: &Path, command: &Command, given: &ArgMatches) -> Result<Self, UsageError> {
        let fault = |why: &dyn Display| {
            UsageError(format!("cannot read the configuration {}: {why}", path.display()))
        };
        let mut bytes = Vec::new();
        let read =
            File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
        if read.map_err(|error| fault(&format_args!("{error}; name a TOML file with --config")))?
            as u64
            > MAX_BYTES
        {
            return Err(fault(&"it is over the limit of 4 MiB; name a TOML file with --config"));
        }
        let text = String::from_utf8(bytes)
            .map_err(|_| fault(&"it is not UTF-8 text; save it as UTF-8"))?;
        Source { path, text: &text }.parse(command, given)
    }
}

impl Source<'_> {
    fn parse(&self, command: &Command, given: &ArgMatches) -> Result<Config, UsageError> {
        let table = DeTable::parse(self.text).map_err(|error| {
            let advice = "write `key = value`, with a decimal point, and with quotes around text such as \"5%\"";
            self.fault(error.span().unwrap_or_default(), format_args!("{}; {advice}", error.message().trim()))
        })?;
        let options =
            || command.get_arguments().filter(|arg| !NOT_KEYS.contains(&arg.get_id().as_str()));
        let clash = |a: &Arg, b: &Arg| {
            a == b
                || command.get_arg_conflicts_with(a).contains(&b)
                || command.get_arg_conflicts_with(b).contains(&a)
        };
        let mut entries: Vec<_> = table.get_ref().iter().collect();
        entries.sort_by_key(|(key, _)| key.span().start);
        let (mut config, mut seen) = (Config::default(), Vec::<(&Arg, String)>::new());
        let mut budgets = Vec::new();
        for (key, value) in entries {
            let name = option_name(key.get_ref());
            if name == BUDGETS {
                budgets.extend(rules::entries(self, key.span(), value.get_ref())?);
                continue;
            }
            let Some(option) = options().find(|option| names(option).any(|known| known == name))
            else {
                return Err(self.fault(
                    key.span(),
                    unknown(key.get_ref(), options().flat_map(names).chain([BUDGETS])),
                ));
            };
            let argument = argument(command, option, value.get_ref());
            let Some(argument) =
                argument.map_err(|why| self.fault(key.span(), format_args!("`{name}`: {why}")))?
            else {
                continue;
            };
            if let Some((_, other)) = seen.iter().find(|(other, _)| clash(option, other)) {
                return Err(self.fault(
                    key.span(),
                    format_args!("`{name}` cannot be used with `{other}`; remove one"),
                ));
            }
            seen.push((option, name));
            let on_command_line = |arg: &Arg| {
                given.value_source(arg.get_id().as_str()) == Some(ValueSource::CommandLine)
            };
            if !options().any(|arg| on_command_line(arg) && clash(option, arg)) {
                config.arguments.push(argument);
            }
        }
        (config.rules, config.warnings) =
            rules::read(self, budgets, &Vec::from_iter(options().flat_map(names)))?;
        Ok(config)
    }
}

fn names(option: &Arg) -> impl Iterator<Item = &str> {
    option.get_long().into_iter().chain(option.get_all_aliases().into_iter().flatten())
}

/// The checked argument that gives `option` this value; `None` for a switch that is off.
fn argument(
    command: &Command,
    option: &Arg,
    value: &DeValue<'_>,
) -> Result<Option<String>, String> {
    let flag = format!("--{}", option.get_long().unwrap_or_default());
    let counts = option.get_num_args().unwrap_or_default();
    let text = match value {
        DeValue::Boolean(on) if counts.min_values() == 0 => return Ok(on.then_some(flag)),
        _ if !counts.takes_values() => return Err("it must be true or false".into()),
        DeValue::Array(items) => items
            .iter()
            .map(|item| scalar(item.get_ref()))
            .collect::<Option<Vec<_>>>()
            .map(|items| items.join(",")),
        _ => scalar(value),
    };
    let text = text.ok_or("it must be a number, text in quotes, or a list of those")?;
    let argument = format!("{flag}={text}");
    match command.clone().try_get_matches_from(["seekerd", &argument]) {
        Ok(_) => Ok(Some(argument)),
        Err(error) => {
            let why = std::error::Error::source(&error)
                .map_or_else(|| error.kind().to_string(), ToString::to_string);
            Err(format!("{:?} will not do: {why}", text.chars().take(64).collect::<String>()))
        }
    }
}
