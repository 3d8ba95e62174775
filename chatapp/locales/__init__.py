"""Localisation: one TOML message catalog for each language, and language negotiation."""

from chatapp.locales.registry import LanguageRegistry
from chatapp.locales.translator import Translator

__all__ = ["LanguageRegistry", "Translator"]
