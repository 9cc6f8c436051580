"""Progress and message reporting for long operations."""

import logging

from pgoptics.messages import PYTHON_SYNTAX, Message, MessageSource, OptionSyntax

logger = logging.getLogger("pgoptics")


class Reporter:
    """Receives progress and messages. This base class ignores progress and logs messages to the `pgoptics` logger.

    An exception raised by a method stops the operation.

    Attributes
    ----------
    option_syntax : OptionSyntax
        How messages name options. The default is Python keywords.
    """

    option_syntax: OptionSyntax = PYTHON_SYNTAX

    def stage(self, name: str, total: int | None = None) -> None:
        """End the current stage and begin another.

        Parameters
        ----------
        name : str
            The new stage's name.
        total : int, optional
            Its number of steps, if that is known.
        """

    def advance(self, steps: int = 1) -> None:
        """Record progress in the current stage.

        Parameters
        ----------
        steps : int, default 1
            The number of steps completed since the previous call.
        """

    def info(self, text: str) -> None:
        """Report a value that pgoptics chose on the user's behalf.

        Parameters
        ----------
        text : str
            One line.
        """
        logger.info("%s", text)

    def notice(self, text: str) -> None:
        """Report a condition that the user may need to act on.

        Parameters
        ----------
        text : str
            One line.
        """
        logger.warning("%s", text)

    def format_message(self, message: MessageSource) -> str:
        """Render a message for `info` or `notice`.

        Parameters
        ----------
        message : str, Template or Message
            Text that may interpolate options.

        Returns
        -------
        str
            The text, with options written in `option_syntax`.
        """
        return Message.build_from(message).render_text(self.option_syntax)
