"""Users' tables in, validated; our tables out, safely."""
