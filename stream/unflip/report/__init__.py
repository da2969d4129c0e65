"""What a summary means for people: its headline, findings with codes, the verdict, the terminal."""
